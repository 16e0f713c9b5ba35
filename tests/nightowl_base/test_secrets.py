import json

import pytest

from harness.checks.command import CommandCheck
from harness.matrix.job import Job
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


@pytest.mark.parametrize(
    "arguments",
    [
        ["-H", "X-Api-Key: SECRET-value"],
        ["--header=Authorization: Basic SECRET-value"],
        ["-H", "Cookie: session=SECRET-value"],
        ["-u", "me:SECRET-value"],
        ["--user", "me:SECRET"],
        ["--hf-overrides", '{"a": 1, "hf_token": "SECRET-value"}'],
        ["--extra", '{"token":"SECRET-value"}'],
        ["https://host/path?a=1&access_token=SECRET-value&b=2"],
        ["-H", "Authorization: ApiKey SECRET-value"],
        ["-H", "Ocp-Apim-Subscription-Key: SECRET-value"],
        ["-H", "apikey: SECRET-value"],
        ["-H", "Job-Token: SECRET-value"],
        ["-sSu", "me:SECRET-value"],
        ["-u", ":SECRET-value"],
        ["docker", "login", "-u", "me", "-p", "SECRET-value", "registry"],
        ["curl", "-s", "-b", "session=SECRET-value", "https://host/"],
        ["-u", "SECRET-value:"],
        ["-u", "me:a$b&SECRET"],
        ["--oauth2-bearer", "SECRET-value"],
        ['{"password" :  "SECRET-value"}'],
        ["https://host/path?auth=SECRET-value"],
        ["https://me:p@ss-SECRET@host/"],
        ["--model_args", "model=x,api_key=SECRET-value"],
        ["--model_args", "pretrained=x,token=SECRET-value"],
        ["sh", "-c", "cd x;MY_TOKEN=SECRET-value run"],
        ["--api-key", "SECRET-first", "SECRET-second", "--port", "80"],
        ["sh", "-c", "serve --api-key SECRET-first 'SECRET-second' && curl -u me:SECRET-value"],
    ],
)
def test_secrets_that_are_told_by_their_place(arguments):
    masker = Masker({}, arguments)
    assert "SECRET" not in str(masker.command(arguments))
    assert all(masker.text(f"echo {s}") == "echo ***" for s in masker.secrets)
    assert "SECRET-value" in masker.secrets or "SECRET-value" not in str(arguments)


@pytest.mark.parametrize(
    "text",
    [
        "docker run -u 1000:1000 --user root:root image",
        "python -u test_a.py::test_b",
        '{"eos_token": "</s>", "token": "Hello", "key": "model.layers.0"}',
        "http://host/v1?max_tokens=12345678&sort_key=name",
        "Authorization: Bearer ***",
        "Error in max-token: exceeded the limit",
        "Namespace(api_key=None, hf_token=True) Logprob(decoded_token='something')",
        "client = OpenAI(api_key=settings.api_key)",
        "PAD_TOKEN=endoftext HF_TOKEN=$HF_TOKEN serve --api-key $KEY",
        "sort -u results: done",
    ],
)
def test_what_only_looks_like_a_secret_stays(text):
    assert Masker({}).text(text) == text


@pytest.mark.parametrize(
    "line",
    [
        "+ export OPENAI_API_KEY={}",
        "HF_TOKEN='{}' pytest",
        "+ vllm serve --api-key {} --port 80",
        "Namespace(api_key=['{}'], port=80)",
    ],
)
def test_a_secret_that_only_another_jobs_log_shows(line):
    assert Masker({}).text(line.format("SECRET-value")) == line.format("***")


def test_a_variable_that_the_matrix_names_is_masked_in_all_that_is_kept(nightowl, tmp_path):
    check = {"kind": "command", "lanes": ["cpu"], "command": ["sh", "-c", "echo $HOOK; exit 1"]}
    matrix = {"version": 1, "lanes": {"cpu": {"vendor": "cpu"}}, "checks": {"it": check}}
    (tmp_path / "m.yaml").write_text(json.dumps(matrix | {"ci": {"secrets": ["HOOK"]}}))
    nightowl.env["HOOK"] = "https://chat.example/SECRET"
    assert nightowl("run", "--matrix", "m.yaml").status == 1
    kept = b"".join(path.read_bytes() for path in nightowl.home.rglob("*") if path.is_file())
    assert b"***\n" in kept
    assert b"SECRET" not in kept


def test_new_masking_leaves_a_configurations_hash_as_released(tmp_path):
    check = CommandCheck(kind="command", lanes=["cpu"], command=["curl", "-u", "me:SECRET-value"])
    job = Job("it", check, "cpu", "cpu", tmp_path)
    assert job.config()["command"] == ["curl", "-u", "me:***"]
    assert job.config_hash(None) == "2c9c576ca6a9e007"
