"""Made-up GPUs: stand-ins for the vendors' tools, which print what the real ones do.

    gpus = FakeGpus(tmp_path / "gpus", [L4] * 4)
    nightowl("doctor", env=gpus.environment)
    gpus.change(0, used_mib=9000)

The environment hides any real GPU of the host, and has a lock folder of its own.
"""

import json
import os
import shlex
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from tests.support import gpu_outputs


@dataclass(frozen=True)
class Card:
    vendor: str
    name: str
    architecture: str
    total_mib: int
    used_mib: int = 0
    # None: the card has no ECC.
    errors: int | None = 0
    mig: tuple[str, ...] = ()
    # AMD's topology node; by default they rise with the PCI address.
    node: int | None = None


L4 = Card("nvidia", "NVIDIA L4", "8.9", 23034)
L40S = Card("nvidia", "NVIDIA L40S", "8.9", 46068)
A100 = Card("nvidia", "NVIDIA A100-SXM4-80GB", "8.0", 81920)
RTX_A1000 = Card("nvidia", "NVIDIA RTX A1000", "8.6", 8188, errors=None)
MI300X = Card("amd", "AMD Instinct MI300X", "gfx942", 196592, used_mib=283)
RADEON = Card("amd", "AMD Radeon RX 7900 XTX", "gfx1100", 24560, errors=None)
INTEGRATED = Card("amd", "AMD Radeon Graphics", "gfx1036", 512, errors=None)

TOOLS = {"nvidia": ("nvidia-smi",), "amd": ("amd-smi", "rocm-smi", "rocminfo")}
# The tools are shell scripts over prepared answers, so that a call costs a millisecond. An answer's
# first line is its exit status. A call that has none prepared fails, as a wrong option would.
SCRIPT = """#!/bin/sh
answer={folder}/{tool}$(printf %s "$*" | tr ' ' _)
[ -e {folder}/{tool}.always ] && answer={folder}/{tool}.always
[ -e "$answer" ] || {{ echo "{tool}: unknown arguments: $*" >&2; exit 2; }}
{{ read -r status; [ "$status" = hang ] && exec sleep 600; cat; }} < "$answer"
exit "$status"
"""


class FakeGpus:
    """`old` prints as an earlier driver or ROCm does. Under `wsl`, AMD's smi tools fail."""

    def __init__(self, folder, cards, *, tools=None, old=False, wsl=False):
        self.folder = Path(folder)
        self.cards = list(cards)
        self.old = old
        self.wsl = wsl
        present = dict.fromkeys(tool for card in cards for tool in TOOLS[card.vendor])
        tools = list(present if tools is None else tools)
        (self.folder / "bin").mkdir(parents=True)
        for tool in set(tools) - {"nvml", "torch"}:
            script = self.folder / "bin" / tool
            script.write_text(SCRIPT.format(folder=shlex.quote(str(self.folder)), tool=tool))
            script.chmod(0o755)
        self.environment = {
            "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}",
            "NIGHTOWL_GPU_PROBES": ",".join(tools) or "none",
            "NIGHTOWL_LOCK_DIR": str(self.folder / "locks"),
            "WSL_DISTRO_NAME": "Ubuntu" if wsl else "",
        }
        # A mask of the caller's would hide the stand-ins, and an empty one hides everything.
        masks = (name for name in os.environ if name.endswith("_VISIBLE_DEVICES"))
        self.environment |= dict.fromkeys(masks, ",".join(map(str, range(len(cards)))))
        self._prepare()
        if wsl:
            self.fail("amd-smi", "ERROR:root:Drivers not loaded (amdgpu, amd_hsmp)", 255)
            self.fail("rocm-smi", "ERROR:root:Driver not initialized (amdgpu not found)", 0)

    def id(self, index):
        """What a lease records for that card."""
        nvidia = self.cards[index].vendor == "nvidia"
        return gpu_outputs.nvidia_uuid(index) if nvidia else gpu_outputs.pci_address(index)

    def change(self, index, **state):
        self.cards[index] = replace(self.cards[index], **state)
        self._prepare()

    def fail(self, tool, message, status=1):
        self._answer(f"{tool}.always", status, message)

    def hang(self, tool):
        self._answer(f"{tool}.always", "hang", "")

    def apply(self, monkeypatch):
        """For probes in the test's own process."""
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)
        return self

    def _prepare(self):
        nvidia, amd = ({n: c for n, c in enumerate(self.cards) if c.vendor == v} for v in TOOLS)
        answers = gpu_outputs.nvidia_smi(nvidia, self.old) | gpu_outputs.amd_smi(amd, self.old)
        answers |= gpu_outputs.rocm_smi(amd, self.old) | gpu_outputs.rocminfo(amd, self.wsl)
        for call, (status, output) in answers.items():
            tool, _, arguments = call.partition(" ")
            text = output if isinstance(output, str) else json.dumps(output, indent=4)
            self._answer(tool + arguments.replace(" ", "_"), status, text)

    def _answer(self, name, status, text):
        draft = self.folder / "draft"
        draft.write_text(f"{status}\n{text}\n")
        draft.replace(self.folder / name)


def build_nvml(folder):
    """Compile a stand-in `libnvidia-ml.so.1` into `folder`, for LD_LIBRARY_PATH."""
    source = Path(__file__).with_name("fake_nvml.c")
    library = Path(folder) / "libnvidia-ml.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
