"""The demo's checks. Five of them retell faults that happened in vLLM; every figure is made up."""

import msgspec

from flaky_tracker.demo import logs
from flaky_tracker.demo.month import TONIGHT, DemoCheck, DemoResult, Turn
from flaky_tracker.demo.traffic import INCIDENT_NIGHT, TRAFFIC, traffic
from flaky_tracker.diagnosis import known_fault
from flaky_tracker.records import Step
from nightowl_base.intervals import describe_rate, wilson_interval

AWQ = "awq-gemma-26b"
MOE = "gsm8k-qwen1.5-moe"
MROPE_SPEED = "throughput-glm4.1v"
SLEEP = "sleep-wake-qwen3.5"
GPUS = ("l4", "a100", "mi300")
EVERYWHERE = (*GPUS, "wsl-rocm", "cpu")
# Nights. The fix to ROCm's MRoPE kernel slows NVIDIA's path, until that is mended too.
MROPE_BROKEN, MROPE_FIXED, SPEED_RESTORED = 13, 18, 22
AWQ_GREW = TONIGHT - 2
SLEEP_BROKEN = range(11, 17)
_CRASHES = {(2, 1), (7, 0), (11, 1), (16, 1), (20, 0), (25, 1), (TONIGHT, 0)}  # night, repeat
_QUESTIONS = 1319


def _accuracy(turn: Turn, baseline: float, drop: float = 0) -> DemoResult:
    correct = round(_QUESTIONS * (baseline - drop + turn.random.gauss(0, 0.004)))
    low, high = wilson_interval(correct, _QUESTIONS)
    metrics = {"accuracy": correct / _QUESTIONS, "accuracy_low": low, "accuracy_high": high}
    metrics |= {"baseline_accuracy": baseline, "correct": correct, "questions": _QUESTIONS}
    message = f"{correct} of {_QUESTIONS} correct ({describe_rate(correct, _QUESTIONS)})"
    if not drop:
        return DemoResult(message, metrics=metrics)
    lost = round(_QUESTIONS * baseline) - correct
    return DemoResult(
        f"{message}; {lost} questions were lost against the baseline, and none gained",
        gate=known_fault("accuracy", "accuracy dropped below the baseline"),
        metrics=metrics,
        flipped="".join(_lost_question(turn, n) for n in range(lost)),
    )


def _lost_question(turn: Turn, number: int) -> str:
    racks, cards, out = (
        turn.random.randint(3, 19),
        turn.random.choice((4, 8)),
        turn.random.randint(2, 9),
    )
    total = racks * cards
    start = f"{racks} * {cards} = {total}, and {total}"
    flip = {
        "key": str(number),
        "flip": "lost",
        "question": f"A lab has {racks} hosts with {cards} cards each. {out} cards are out for "
        "repair. How many cards are working?",
        "expected": str(total - out),
        "answer": f"{start} + {out} = {total + out}. #### {total + out}",
        "baseline_answer": f"{start} - {out} = {total - out}. #### {total - out}",
    }
    return msgspec.json.encode(flip).decode() + "\n"


def _random_illegal_access(turn: Turn) -> DemoResult:
    if turn.lane == "l4" and (turn.night, turn.repeat) in _CRASHES:
        return DemoResult(log=turn.random.choice(logs.ILLEGAL_ACCESSES))
    return _accuracy(turn, 0.462)


def _dense_accuracy(turn: Turn) -> DemoResult:
    return _accuracy(turn, 0.874, 0.031 if (turn.lane, turn.night) == ("mi300", TONIGHT) else 0)


def _out_of_memory_on_the_small_card(turn: Turn) -> DemoResult:
    needed = 20.3 + 2.9 * (turn.night >= AWQ_GREW)
    headroom = {"l4": 22.0, "a100": 79.2, "mi300": 191.9}[turn.lane] - needed
    if headroom < 0:
        return DemoResult(log=logs.OUT_OF_MEMORY)
    headroom += turn.random.gauss(0, 0.04)
    return DemoResult(
        f"loaded as awq and generated, with {headroom:.1f} GiB to spare",
        metrics={"headroom_gib": round(headroom, 2)},
    )


def _sleep_and_wake(turn: Turn) -> DemoResult:
    steps = [Step("memory freed", "verified", "took 90% of each GPU while the engine slept")]
    if turn.lane == "mi300" and turn.night in SLEEP_BROKEN:
        return DemoResult(log=logs.FAILED_WAKE, steps=steps)
    if turn.lane == "cpu":
        steps = [Step("memory freed", "not_verified", "a CPU has no device memory to take")]
    steps.append(Step("same output", "verified", "equal before and after"))
    return DemoResult("slept at level 1 and woke, with the same output", steps=steps)


def _platform(turn: Turn) -> DemoResult:
    if turn.lane == "wsl-rocm":
        return DemoResult(log=logs.NO_PLATFORM)
    return DemoResult("the engine chose the lane's platform")


def _mrope_kernel(turn: Turn) -> DemoResult:
    if turn.lane == "mi300" and MROPE_BROKEN <= turn.night < MROPE_FIXED:
        return DemoResult(log=logs.WRONG_ROTATION)
    return DemoResult("24 tests passed")


def _mrope_speed(turn: Turn) -> DemoResult:
    baseline = {"l4": 612.0, "a100": 2480.0, "mi300": 2915.0}[turn.lane]
    slowed = turn.lane != "mi300" and MROPE_FIXED <= turn.night < SPEED_RESTORED
    speed = baseline * turn.random.gauss(0.92 if slowed else 1, 0.006)
    return DemoResult(
        f"{speed:,.0f} tokens a second, {speed / baseline - 1:+.1%} against the baseline",
        gate=known_fault("accuracy", "the engine is slower than the baseline") if slowed else None,
        metrics={"tokens_per_second": speed, "baseline_tokens_per_second": baseline},
    )


def _log_probabilities(turn: Turn) -> DemoResult:
    if turn.lane == "wsl-rocm":
        return DemoResult("there is no baseline for this lane yet", skipped=True)
    drift = abs(turn.random.gauss(0.004, 0.001))
    return DemoResult(
        f"drift {drift:.4f}, at most 0.02 allowed", metrics={"drift": drift, "drift_limit": 0.02}
    )


def _tool_calls(turn: Turn) -> DemoResult:
    is_broken = turn.night >= INCIDENT_NIGHT
    return DemoResult(log=logs.WRONG_TOOL) if is_broken else _steady(turn)


def _steady(turn: Turn) -> DemoResult:
    return DemoResult("the command exited 0")


CHECKS = (
    DemoCheck("platform", EVERYWHERE, 0.5, _platform),
    DemoCheck("engine-imports", EVERYWHERE, 0.3, _steady),
    DemoCheck(MOE, GPUS, 14, _random_illegal_access, repeat=2),
    DemoCheck("gsm8k-qwen3-8b", GPUS, 11, _dense_accuracy),
    DemoCheck(AWQ, GPUS, 6, _out_of_memory_on_the_small_card),
    DemoCheck(SLEEP, ("a100", "mi300", "cpu"), 5, _sleep_and_wake, devices=2),
    DemoCheck("mrope-kernel", GPUS, 3, _mrope_kernel),
    DemoCheck(MROPE_SPEED, GPUS, 8, _mrope_speed),
    DemoCheck("logprobs-smollm2", EVERYWHERE, 2, _log_probabilities),
    DemoCheck("attention-kernels", GPUS, 19, _steady),
    DemoCheck("tool-calling", ("l4", "a100", "cpu"), 4, _tool_calls),
    DemoCheck(TRAFFIC, GPUS, 4, traffic),
)
