import json
import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.hardware.probes import amd_smi, engine_torch, rocm_smi, rocminfo
from harness.hardware.probes.base import MIB, ProbeError, run, unmasked_environment
from harness.hardware.survey import take_survey
from nightowl_base.errors import InputError
from tests.support.gpu_outputs import amd_serial, mig_uuid, nvidia_uuid, pci_address
from tests.support.gpus import A100, L4, MI300X, RADEON, RTX_A1000, build_nvml

PYTHON = Path(sys.executable)


def seen():
    return [(gpu.device.id, gpu.device.selector) for gpu in take_survey().gpus]


@pytest.mark.parametrize(("old", "architecture"), [(False, "sm_89"), (True, None)])
def test_nvidia_smi(install, old, architecture):
    install(replace(L4, used_mib=5, errors=1), replace(RTX_A1000, name="RTX, rev 2"), old=old)
    first, second = take_survey().gpus
    assert (first.device.name, first.device.architecture) == ("NVIDIA L4", architecture)
    assert (first.device.total_memory_bytes, first.used_bytes) == (23034 * MIB, 5 * MIB)
    assert (first.uncorrected_errors, second.uncorrected_errors) == (1, None)
    assert second.device.name == "RTX, rev 2"


def test_mig_slices_replace_their_gpu_and_go_by_uuid(install, monkeypatch):
    install(replace(A100, mig=("3g.40gb", "1g.10gb")), A100)
    assert seen() == [(uuid, uuid) for uuid in (mig_uuid(0, 0), mig_uuid(0, 1), nvidia_uuid(1))]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mig_uuid(0, 1))
    (gpu,) = take_survey().gpus
    assert str(gpu.device) == "NVIDIA A100-SXM4-80GB MIG 1g.10gb (sm_80, 10.0 GiB)"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_nvml_through_the_real_bindings(tmp_path, nightowl, install):
    build_nvml(tmp_path)
    env = install(L4, tools=["nvml", "nvidia-smi"]).environment | {"LD_LIBRARY_PATH": str(tmp_path)}
    found = nightowl("doctor", "--json", env=env).json
    assert [probe["probe"] for probe in found["probes"]] == ["nvml"]
    assert [(gpu["device"]["id"], gpu["state"]) for gpu in found["gpus"]] == [
        ("GPU-00000001", "has uncorrected ECC errors (2)"),
        ("MIG-00000003", "idle, ECC errors unknown"),
        ("MIG-00000005", "idle, ECC errors unknown"),
    ]
    assert found["gpus"][0]["device"]["architecture"] == "sm_89"
    assert found["gpus"][0]["device"]["total_memory_bytes"] == 23034 * MIB

    found = nightowl("doctor", "--json", env=env | {"FAKE_NVML": "unloaded"}).json
    assert [probe["detail"] for probe in found["probes"]] == [
        "exited with 1: Driver Not Loaded",
        "found 1 x NVIDIA L4 (sm_89, 22.5 GiB)",
    ]
    with pytest.raises(ProbeError, match="GPU is lost"):
        run([sys.executable, "-m", "harness.hardware.probes.nvml"], env | {"FAKE_NVML": "lost"})


@pytest.mark.parametrize(
    ("tool", "old"),
    [("amd-smi", False), ("amd-smi", True), ("rocm-smi", False), ("rocminfo", False)],
)
def test_amd_tools_agree_on_names_and_on_hips_order(install, monkeypatch, tool, old):
    install(*(replace(MI300X, node=node) for node in (4, 2, 3)), tools=[tool], old=old)
    assert seen() == [(pci_address(1), "0"), (pci_address(2), "1"), (pci_address(0), "2")]
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", f"GPU-{amd_serial(2):016x}")
    (gpu,) = take_survey().gpus
    assert (gpu.device.id, gpu.device.selector) == (pci_address(2), "0")
    assert str(gpu.device) == "AMD Instinct MI300X (gfx942, 192.0 GiB)"
    assert gpu.used_bytes == (None if tool == "rocminfo" else 283 * MIB)


def test_old_rocm_smi(install):
    install(MI300X, tools=["rocm-smi"], old=True)
    assert take_survey().summary() == "1 x AMD Instinct MI300X (192.0 GiB)"


def test_warnings_before_the_json_and_a_misprinted_architecture():
    output = '[WARNING] low-power state\n{"card0": {"GFX Version": "gfx9010"}}\n'
    assert rocm_smi.parse(output).gpus[0].device.architecture == "gfx90a"


@pytest.mark.parametrize(
    ("mask", "ordinals"),
    [
        ("2, 0", [2, 0]),
        ("", []),
        ("-1", []),
        ("NoDevFiles", []),
        ("1,7,0", [1]),
        (f"{nvidia_uuid(2)},{nvidia_uuid(1)[:8]}", [2, 1]),
        ("GPU-a", []),
    ],
)
def test_cuda_visible_devices(install, monkeypatch, mask, ordinals):
    install(L4, L4, L4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    assert seen() == [(nvidia_uuid(n), str(n)) for n in ordinals]


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        ({"ROCR": "3,1"}, [(3, "0"), (1, "1")]),
        ({"ROCR": "3,1", "HIP": "1"}, [(1, "1")]),
        ({"CUDA": "2"}, [(2, "2")]),
        ({"HIP": "0", "CUDA": "2"}, [(0, "0")]),
        ({"ROCR": "", "HIP": "0"}, []),
    ],
)
def test_hips_mask_counts_within_rocrs(install, monkeypatch, masks, expected):
    install(*[MI300X] * 4)
    for name, mask in masks.items():
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", mask)
    assert seen() == [(pci_address(card), selector) for card, selector in expected]


def test_a_tool_that_hangs_gives_way_to_the_next(install, monkeypatch):
    install(MI300X).hang("amd-smi")
    monkeypatch.setenv("NIGHTOWL_PROBE_TIMEOUT_SECONDS", "1")
    survey = take_survey()
    assert survey.results[0].detail == "did not answer within 1 s"
    assert ([gpu.device.source for gpu in survey.gpus], survey.failures) == (["rocm-smi"], [])


def test_a_gpu_off_the_bus_fails_the_probe(install):
    lost = "Unable to determine the device handle for GPU1: 0000:C1:00.0: Unknown Error"
    install(L4).fail("nvidia-smi", lost, status=0)
    assert lost in take_survey().summary()


def test_wsl_needs_neither_smi_tool(install):
    install(RADEON, wsl=True)
    assert take_survey().summary() == "1 x AMD Radeon RX 7900 XTX (gfx1100, 24.0 GiB) under WSL"


@pytest.mark.parametrize(
    ("engine", "found"),
    [
        ({"hip": "7.2", "devices": 1}, ["gfx1100"]),
        ({"hip": "7.2", "devices": 0}, []),
        ({"hip": "7.2", "devices": 1, "version": "0.32.0+cpu"}, []),
    ],
)
def test_the_engines_torch_is_the_last_resort_under_wsl(install, fake_engine, engine, found):
    install(RADEON, wsl=True, tools=["amd-smi", "rocm-smi", "torch"])
    fake_engine(**engine)
    assert [gpu.device.architecture for gpu in take_survey(engine_python=PYTHON).gpus] == found


def test_the_platform_probe_prints_one_object_whatever_vllm_logs(fake_engine):
    vllm = fake_engine(hip="7.2", devices=1) / "vllm"
    vllm.mkdir()
    (vllm / "platforms.py").write_text(
        "from types import SimpleNamespace as N\n"
        "print('INFO Automatically detected platform rocm.')\n"
        "current_platform = N(_enum=N(name='ROCM'))\n"
    )
    output = run(engine_torch.probe_command(PYTHON), unmasked_environment())
    assert (json.loads(output)["platform"], json.loads(output)["hip"]) == ("rocm", "7.2")

    (vllm / "platforms.py").write_text("import amdsmi_that_is_absent")
    view = engine_torch.ask_engine(PYTHON, unmasked_environment())
    assert (view.platform, len(view.devices)) == (None, 1)
    assert "amdsmi_that_is_absent" in view.errors["vllm"]


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("NIGHTOWL_GPU_PROBES", "nvidia_smi", 'did you mean "nvidia-smi"'),
        ("NIGHTOWL_PROBE_TIMEOUT_SECONDS", "soon", "must be a number"),
    ],
)
def test_a_wrong_setting_is_named(install, monkeypatch, variable, value, message):
    install(L4)
    monkeypatch.setenv(variable, value)
    with pytest.raises(InputError, match=f"{variable}.*{message}"):
        take_survey()


KEYS = st.sampled_from(
    ["gpu", "gpu_data", "card0", "system", "GFX Version", "Node ID", "Unique ID"]
)
DOCUMENTS = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(DOCUMENTS.map(json.dumps) | st.text().map("Agent 1\n Device Type: GPU\n BDFID: {}".format))
def test_any_output_is_read_or_refused(output):
    for parse in (rocm_smi.parse, rocminfo.parse):
        with suppress(ProbeError):
            assert all(gpu.device.id and gpu.device.name for gpu in parse(output).gpus)
    with suppress(ProbeError):
        assert all("gpu" in entry for entry in amd_smi.parse_entries(output).values())


def test_an_amd_smi_without_the_ecc_option_still_tells_the_memory(install):
    folder = install(MI300X).folder
    with_ecc = folder / "amd-smimetric_--mem-usage_--ecc_--json"
    with_ecc.rename(folder / "amd-smimetric_--mem-usage_--json")
    (gpu,) = take_survey().gpus
    assert (gpu.device.source, gpu.used_bytes) == ("amd-smi", 283 * MIB)


@pytest.mark.parametrize(
    ("printed", "real"),
    [("gfx11001", "gfx1101"), ("gfx9008", "gfx908"), ("gfx1030", "gfx1030"), ("gfx906", "gfx906")],
)
def test_an_architecture_that_rocm_smi_prints_in_decimal(printed, real):
    output = f'{{"card0": {{"GFX Version": "{printed}"}}}}'
    assert rocm_smi.parse(output).gpus[0].device.architecture == real
