import pytest
import yaml

from evals.config_files import listed_configs
from harness.matrix import load_matrix
from harness.matrix.expand import job_for, select_checks
from nightowl_base.errors import InputError
from tests.support.engines import GSM8K_CONFIG, write_matrix
from tests.support.gates import lm_eval_config


def matrix_with(folder, kind, config, lanes=None, **keys):
    (folder / "it.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    check = {"kind": kind, "config": "../it.yaml", **keys}
    return load_matrix(write_matrix(folder, {"it": check}, lanes))


def test_the_reference_configs_load_without_a_warning(tmp_path, reference_data):
    files = {
        "gsm8k": ["gsm8k-many-keys.yaml", "models-small.txt"],
        "lm_eval": ["lm-eval-small.yaml"],
    }
    checks = {
        name[:-4]: {"kind": kind, "config": str(reference_data / "configs" / name), "lanes": ["l4"]}
        for kind, names in files.items()
        for name in names
    }
    matrix = load_matrix(write_matrix(tmp_path, checks, {"l4": {"vendor": "nvidia"}}))

    assert (len(matrix.checks), matrix.warnings) == (4, [])
    listed = ["models-small-gsm8k-small", "models-small-gsm8k-older-form"]
    assert select_checks(matrix, "l4", tags=["models-small"]) == listed
    assert "--enforce-eager" in matrix.checks[listed[1]].server("nvidia").arguments


def test_every_key_of_an_lm_eval_config_reaches_the_server(tmp_path):
    keys = {"enforce_eager": False, "kv_cache_dtype": "fp8", "moe_backend": "aiter"}
    keys |= {"tokenizer_mode": "slow", "rocm_safetensors_load_strategy": "prefetch"}
    keys |= {"trust_remote_code": True, "env_vars": {"FLAG": 1}, "max_model_len": 99}
    check = matrix_with(tmp_path, "lm_eval", lm_eval_config(**keys)).checks["it"]

    assert " ".join(check.server("amd").arguments) == (
        "--max-model-len 99 --kv-cache-dtype fp8 --moe-backend aiter --tokenizer-mode slow "
        "--safetensors-load-strategy prefetch --trust-remote-code --allow-deprecated-quantization"
        " --generation-config vllm"
    )
    assert "prefetch" not in check.server("nvidia").arguments
    assert check.server("amd").environment == {"FLAG": "1", "VLLM_MAX_STOP_STRINGS": "64"}


def test_a_required_architecture_skips_other_rocm_lanes_only(tmp_path):
    lanes = {
        "mi300": {"vendor": "amd", "architecture": "gfx942"},
        "mi355": {"vendor": "amd", "architecture": "gfx950"},
        "l4": {"vendor": "nvidia", "architecture": "sm_89"},
    }
    config = lm_eval_config(required_gpu_arch=["gfx950"])
    (tmp_path / "it.yaml").write_text(yaml.safe_dump(config))
    check = {"kind": "lm_eval", "config": "../it.yaml", "lanes": list(lanes)}
    matrix = load_matrix(write_matrix(tmp_path, {"it": check}, lanes))
    skips = [job_for(matrix, "it", lane).skip for lane in lanes]
    assert skips == ["it needs gfx950, and this lane is gfx942", None, None]


def test_no_key_is_silently_ignored(tmp_path):
    config = lm_eval_config(rtoll=0.1, batch_size=8)
    config["tasks"][0]["metrics"][0]["valeu"] = 1
    warnings = [
        w.partition("it.yaml:")[2] for w in matrix_with(tmp_path, "lm_eval", config).warnings
    ]
    assert warnings == [
        '7: the unknown key "valeu" has no effect; did you mean "value"?',
        '10: the unknown key "rtoll" has no effect; did you mean "rtol"?',
        '11: "batch_size" has no effect, as a server batches by itself; see max_concurrency',
    ]


@pytest.mark.parametrize(
    ("kind", "config", "cause"),
    [
        ("gsm8k", GSM8K_CONFIG | {"accuracy_threshold": 45}, r"it.yaml:2: .* fraction, 0.45"),
        ("lm_eval", lm_eval_config(value="48%"), r"it.yaml:6: .* fraction, 0.48"),
        ("lm_eval", lm_eval_config(rtol=8), "fraction, 0.08"),
        ("lm_eval", lm_eval_config(backend="hf"), "backend is 'hf'"),
        ("lm_eval", lm_eval_config(include_path="nowhere"), "there is no folder"),
        ("lm_eval", {"model": "m", "tasks": lm_eval_config()["tasks"]}, 'mean "model_name"'),
        ("gsm8k", lm_eval_config(), "is a config for `kind: lm_eval`"),
        ("lm_eval", GSM8K_CONFIG, "is a config for `kind: gsm8k`"),
    ],
)
def test_a_bad_config_names_its_cause(tmp_path, kind, config, cause):
    with pytest.raises(InputError, match=cause):
        matrix_with(tmp_path, kind, config)


def test_a_score_that_is_no_share_may_exceed_one(tmp_path):
    config = lm_eval_config("wmt16", "bleu,none", 31.5)
    assert (
        matrix_with(tmp_path, "lm_eval", config).checks["it"].config.tasks[0].metrics[0].value > 1
    )


def test_a_list_as_people_save_it(tmp_path):
    (tmp_path / "more").mkdir()
    configs = [tmp_path / "a.yaml", tmp_path / "more" / "b.yaml"]
    for config in configs:
        config.touch()
    listing = tmp_path / "models.TXT"
    listing.write_bytes(
        "# small: yes\r\n a.yaml  # first\r\n\r\nmore\\b.yaml\r\na.yaml".encode("utf-16")
    )
    assert listed_configs(listing) == configs

    listing.write_text("a.yaml\na.yml\n")
    with pytest.raises(InputError, match=r'TXT:2: there is no config file "a.yml"; did you mean'):
        listed_configs(listing)
    listing.write_text("# nothing\n")
    with pytest.raises(InputError, match="lists no configs"):
        listed_configs(listing)


def test_a_list_by_platform_skips_other_lanes(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(GSM8K_CONFIG))
    lanes = {
        "l4": {"vendor": "nvidia"},
        "mi300": {"vendor": "amd", "architecture": "gfx942"},
        "mi355": {"vendor": "amd", "architecture": "gfx950"},
    }
    sections = {
        "common": ["a.yaml"],
        "cuda": ["b.yaml"],
        "cdna4": ["b.yaml", "c.yaml"],
        "rocm": None,
    }
    (tmp_path / "it.yaml").write_text(yaml.safe_dump(sections, sort_keys=False))
    check = {"kind": "gsm8k", "config": "../it.yaml", "lanes": list(lanes)}
    matrix = load_matrix(write_matrix(tmp_path, {"it": check}, lanes))

    runs = {lane: [n for n in matrix.checks if not job_for(matrix, n, lane).skip] for lane in lanes}

    assert runs == {"l4": ["it-a", "it-b"], "mi300": ["it-a"], "mi355": ["it-a", "it-b", "it-c"]}
    assert job_for(matrix, "it-c", "mi300").skip.endswith("for cdna4, and this lane is gfx942")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            "common: []\ncdna_4: [a.yaml]",
            r':2: there is no platform "cdna_4"; did you mean "cdna4"',
        ),
        ("common: a.yaml", ':1: "common" should be a list'),
        ("common:\n- a.yaml", ':2: there is no config file "a.yaml"'),
    ],
)
def test_a_bad_list_by_platform_names_its_cause(tmp_path, content, cause):
    (tmp_path / "list.yaml").write_text(content)
    with pytest.raises(InputError, match=cause):
        listed_configs(tmp_path / "list.yaml")


@pytest.mark.parametrize(
    ("kind", "config", "once_ignored"),
    [
        ("gsm8k", GSM8K_CONFIG, {"expect_prefix_cache_hits": True, "startup_rpc_checks": ["a"]}),
        ("lm_eval", lm_eval_config(), {"hf_overrides": {"rope_theta": 1}, "from_the_future": 1}),
    ],
)
def test_keys_that_were_once_ignored_leave_the_hash_alone(tmp_path, kind, config, once_ignored):
    plain, fuller = (
        job_for(matrix_with(tmp_path, kind, keys), "it", "cpu")
        for keys in (config, config | once_ignored)
    )
    assert plain.config_hash(None) == fuller.config_hash(None)
    assert ('{"rope_theta": 1}' in fuller.server.arguments) == (kind == "lm_eval")
