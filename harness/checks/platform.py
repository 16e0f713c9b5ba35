"""`kind: platform`: the engine itself picks the platform that the lane has."""

from typing import Literal

from harness.checks.base import Check
from harness.checks.context import Context, ProcessFailedError
from harness.hardware.probes.base import ProbeError
from harness.hardware.probes.engine_torch import parse_view, probe_command
from harness.process.guarded import describe_exit

_PLATFORMS = {"nvidia": "cuda", "amd": "rocm", "cpu": "cpu"}


class PlatformCheck(Check):
    kind: Literal["platform"]

    def needs_engine_python(self, vendor: str) -> bool:
        return True

    def run(self, context: Context) -> str:
        evidence, wanted = context.evidence, _PLATFORMS[context.vendor]
        evidence.command = probe_command(context.engine_python)
        status = context.run_process(evidence.command, "output.log")
        try:
            view = parse_view(evidence.logs["output"].read_text(errors="replace"))
        except ProbeError:
            raise ProcessFailedError(f"the probe {describe_exit(status)}", status) from None
        for package, error in view.errors.items():
            evidence.fail("import", "import_error", f"{package} does not import", error)
        devices = ", ".join(device.name for device in view.devices) or "no GPU"
        detail = f"vLLM picked {view.platform}, and torch {view.torch} sees {devices}"
        if view.platform != wanted or (wanted != "cpu" and not view.devices):
            title = f"the engine did not find {wanted}"
            evidence.fail("platform", "platform_detection", title, detail)
        evidence.verified("platform", detail)
        return detail
