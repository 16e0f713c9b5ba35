import pytest

from nightowl_base.secrets import Masker, is_secret_name


@pytest.mark.parametrize(
    "name", ["HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "--api-key", "--hf-token"]
)
def test_names_of_secrets(name):
    assert is_secret_name(name)


@pytest.mark.parametrize(
    "name", ["TOKENIZERS_PARALLELISM", "--max-num-batched-tokens", "HF_TOKEN_PATH", "SSH_AUTH_SOCK"]
)
def test_names_that_only_look_so(name):
    assert not is_secret_name(name)


def test_a_secret_as_the_value_of_an_option():
    assert Masker({}).command(["--env=HF_TOKEN=x", "--env=A=x"]) == [
        "--env=HF_TOKEN=***",
        "--env=A=x",
    ]


def test_a_short_password_is_masked_with_its_user():
    assert Masker({"DATABASE": "postgresql://nightowl:pw@host/db"}).secrets == ["nightowl:pw"]


def test_a_secret_inside_a_shell_line():
    command = ["sh", "-c", "MY_TOKEN=first-secret serve --api-key 'second-secret' --port 12345678"]
    masked = Masker({}, command).command(command)
    assert masked[2] == "MY_TOKEN=*** serve --api-key '***' --port 12345678"


def test_a_secret_is_masked_wherever_it_turns_up():
    command = ["serve", "--api-key", "open-sesame", "--hf-token=abc", "--port", "80"]
    masker = Masker({"HF_TOKEN": "swordfish!", "INDEX": "https://me:hunter2222@host/"}, command)

    assert masker.command(command) == [
        "serve",
        "--api-key",
        "***",
        "--hf-token=***",
        "--port",
        "80",
    ]
    assert masker.text("swordfish! open-sesame hunter2222") == "*** *** ***"
    assert masker.text(f"ghp_{'a' * 36} https://u:p@host") == "*** https://***@host"
    assert masker.structure({"env": {"A_TOKEN": "x", "B": "y"}}) == {
        "env": {"A_TOKEN": "***", "B": "y"}
    }
