import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.attempt.eviction import VARIABLE, EvictionWatch
from harness.fleet.slurm import endings, tools
from harness.fleet.slurm.dispatch import deal
from harness.fleet.slurm.resources import Resources
from harness.matrix.slurm_keys import SlurmKeys
from nightowl_base.errors import InfraError
from tests.support.fake_slurm import SINFO

IN_A_JOB = {VARIABLE: "1"}


def test_sinfo_is_read():
    night, l4, a100 = tools.parse_groups(SINFO + "long|infinite|gpu:8|(null)\n")[:3]
    (long,) = tools.parse_groups("long|infinite|gpu:8(S:0),shard:64|(null)\n")

    assert (night.partition, night.is_default, night.max_minutes) == ("night", True, 120)
    assert (l4.max_minutes, l4.gpus, a100.gpus) == (1440, {"l4": 4}, {"a100": 2, "a100_3g.40gb": 4})
    assert (long.max_minutes, long.gpus, long.features) == (None, {"": 8}, frozenset())


@given(st.text("0123456789|:-*(),gpu/\n", max_size=60))
def test_no_output_breaks_the_readers(text):
    assert len(tools.parse_groups(text)) + len(tools.parse_jobs(text)) <= 2 * len(text.split("\n"))


def test_squeue_is_read_whatever_the_home_is_called():
    (row,) = tools.parse_jobs("CLUSTER: one\n7|N/A|PENDING||Priority|/a|b/slurm/run/000002-ab12\n")

    assert row == tools.JobRow("7", None, "PENDING", "", "Priority", "000002-ab12")


def test_the_options_of_a_gpu_job():
    keys = SlurmKeys(features=["l4|l40", "ib"], gpu_type="l4", memory_gib=1.5, options="--qos=low")

    assert Resources("l4", keys, 600).sbatch_options(2, 3600)[3:] == [
        *("--time=90", "--constraint=(l4|l40)&ib", "--gres=gpu:l4:2", "--mem=1536M", "--qos=low"),
    ]
    assert "--time=60" in Resources("l4", keys, 60).sbatch_options(2, 3600)


@given(st.integers(1, 3000), st.integers(1, 256))
def test_tasks_hold_every_attempt_once_and_in_order(count, at_a_time):
    tasks = deal([{number: None} for number in range(count)], at_a_time)

    assert [number for task in tasks for number in task] == list(range(count))
    assert max(map(len, tasks)) - min(map(len, tasks)) <= 1
    assert len(tasks) <= 1000


def test_a_night_costs_about_one_query_a_minute():
    seconds = queries = 0
    while seconds < 8 * 3600:
        seconds, queries = seconds + endings.query_interval(seconds), queries + 1

    assert queries < 8 * 60 + 25


@pytest.mark.parametrize("result", ["it passed", ValueError("the engine died")])
def test_a_result_is_withheld_when_slurms_signal_comes_just_after_it(result):
    answers = iter([False, True])

    with pytest.raises(KeyboardInterrupt):
        EvictionWatch(IN_A_JOB).confirm(result, lambda: next(answers))
    assert EvictionWatch({}).confirm(result, lambda: True) is result


@pytest.mark.parametrize(
    ("membership", "counters", "is_slurms"),
    [
        ("0::/slurmstepd.scope/job_7/task_0", "slurmstepd.scope/job_7/task_0/memory.events", True),
        ("9:memory:/slurm/uid_0/job_7", "memory/slurm/uid_0/job_7/memory.oom_control", True),
        ("0::/user.slice", "user.slice/memory.events", False),
    ],
)
@pytest.mark.usefixtures("slurm")
def test_a_kill_by_slurms_memory_limit_is_infra(tmp_path, membership, counters, is_slurms):
    path, death = tmp_path / "sys/fs/cgroup" / counters, ValueError("the engine died")
    for file, text in {tmp_path / "proc/self/cgroup": membership, path: "oom_kill 1\n"}.items():
        file.parent.mkdir(parents=True)
        file.write_text(text)
    watch = EvictionWatch(IN_A_JOB, tmp_path)
    assert watch.confirm(death, lambda: False) is death

    path.write_text("oom_kill_disable 0\noom_kill 2\n")

    assert isinstance(watch.confirm(death, lambda: False), InfraError) == is_slurms
