"""What every probe shares: its records, its two ways to fail, and running a tool."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from harness.hardware.host import Device
from harness.hardware.settings import number_setting

MIB = 1024**2
# Without persistence mode the NVIDIA driver sets up each GPU anew, at a second or two apiece.
TIMEOUT_SECONDS = 30


class ToolMissingError(Exception):
    """The probe's tool is not on this host."""


class ProbeError(Exception):
    """The tool is there, and gave no usable answer."""


class Gpu(msgspec.Struct, frozen=True, kw_only=True):
    """A device, and its state when it was read. None is what the tool could not tell."""

    device: Device
    # Its position in the vendor's runtime. MIG slices have that of their GPU.
    ordinal: int
    # What else *_VISIBLE_DEVICES may call it.
    uuids: tuple[str, ...] = ()
    used_bytes: int | None = None
    uncorrected_errors: int | None = None


class Inventory(msgspec.Struct, frozen=True):
    """Every GPU of one vendor, whatever *_VISIBLE_DEVICES says."""

    gpus: list[Gpu]
    driver: str | None = None


def run_tool(name: str, *arguments: str) -> str:
    # ROCm and WSL install their tools in folders that are often left out of PATH.
    rocm = Path(os.environ.get("ROCM_PATH") or "/opt/rocm", "bin")
    program = shutil.which(name) or shutil.which(name, path=f"{rocm}:/usr/lib/wsl/lib")
    if program is None:
        raise ToolMissingError
    return run([program, *arguments], unmasked_environment())


def unmasked_environment() -> dict[str, str]:
    """Some tools obey *_VISIBLE_DEVICES and some do not, so all are asked without them."""
    return {
        name: value for name, value in os.environ.items() if not name.endswith("_VISIBLE_DEVICES")
    }


def run(
    command: Sequence[str], environment: Mapping[str, str], timeout: float = TIMEOUT_SECONDS
) -> str:
    """The command's standard output."""
    timeout = number_setting("NIGHTOWL_PROBE_TIMEOUT_SECONDS", timeout)
    # Files, not pipes: a tool that is stuck in the driver survives SIGKILL, and must be left.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise ProbeError(f"could not be started: {error.strerror}") from None
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise ProbeError(f"did not answer within {timeout:g} s") from None
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
        out.seek(0)
        err.seek(0)
        output, errors = (stream.read(4 * MIB).decode(errors="replace") for stream in (out, err))
    # rocm-smi exits 0 when it finds no driver.
    if status != 0 or not output.strip():
        raise ProbeError(f"exited with {status}: {_complaint(output, errors)}")
    return output


def _complaint(output: str, errors: str) -> str:
    lines = [line.strip() for line in (errors.strip() or output).splitlines() if line.strip()]
    if not lines:
        return "it printed nothing"
    line = lines[-1] if lines[0].startswith("Traceback") else lines[0]
    return re.sub(r"\x1b\[[0-9;]*m", "", line)[:300]


def unreadable(text: str) -> ProbeError:
    return ProbeError(f"printed something unexpected: {_complaint(text, '')}")


def find_json(output: str) -> Any:
    """The JSON document in `output`. AMD's tools print warnings before it."""
    for start in re.finditer(r"^[\[{]", output, re.MULTILINE):
        with suppress(ValueError, RecursionError):
            return json.JSONDecoder().raw_decode(output, start.start())[0]
    raise unreadable(output)


def known(value: object) -> str | None:
    """A tool's value as text; None for `N/A`, `[Not Supported]` and their like."""
    text = "" if value is None else str(value).strip()
    return None if text in ("", "N/A", "unknown") or text.startswith("[") else text


def whole_number(value: object, unit: int = 1) -> int | None:
    match = re.match(r"[0-9]{1,20}", known(value) or "")
    return int(match[0]) * unit if match else None
