from tests.support.attempts import attempt_of


def shell(script, **keys):
    return {"kind": "command", "command": ["sh", "-c", script], **keys}


def test_what_is_printed_on_being_stopped_is_not_the_cause(nightowl):
    script = "trap 'echo OSError: Address already in use; exit 1' TERM; sleep 60 & wait"
    attempt, bundle = attempt_of(nightowl, shell(script, timeout_seconds=0.5))
    assert "already in use" in bundle.log_path(attempt, "output").read_text()
    assert (attempt.outcome, attempt.kind) == ("failed", "timeout")


def test_a_secret_in_the_command_reaches_no_file(nightowl):
    _, bundle = attempt_of(nightowl, shell("echo error: --api-key sesame-open-up; exit 1"))
    stored = b"".join(path.read_bytes() for path in bundle.folder.rglob("*") if path.is_file())
    assert b"--api-key ***" in stored
    assert b"sesame" not in stored
