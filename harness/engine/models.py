"""Which revision of its model an engine has loaded."""

from collections.abc import Mapping
from pathlib import Path

from flaky_tracker.records import Identity
from harness.engine.launch import ServerRequest, option_value


def model_identity(request: ServerRequest, environment: Mapping[str, str]) -> Identity:
    """The model, with the commit that the Hugging Face cache resolved its name to."""
    revision = option_value(request.arguments, "--revision")
    caches = environment.get("XDG_CACHE_HOME") or "~/.cache"
    home = environment.get("HF_HOME") or f"{caches}/huggingface"
    hub = environment.get("HF_HUB_CACHE") or f"{home}/hub"
    folder = Path(hub).expanduser() / f"models--{request.model.replace('/', '--')}"
    try:
        return Identity(request.model, (folder / "refs" / (revision or "main")).read_text().strip())
    except OSError:
        return Identity(request.model, revision)
