"""Answer the call of a hunt that has one target. Each imports only what it needs."""

import math
from dataclasses import replace

from flaky_tracker.home import Home
from harness.hunt.core.asking import Site, options_asked, target_asked
from harness.hunt.core.session import Answer
from harness.hunt.core.target import find_target, labelled
from harness.process.progress import Display
from nightowl_base.calls import (
    BisectCall,
    IsolateCall,
    ReproCall,
    VerifyCall,
    as_path,
    several,
)
from nightowl_base.errors import InputError


def answer_repro(call: ReproCall, site: Site) -> Answer:
    from harness.hunt.replay import replay_target
    from harness.hunt.replayed import evaluated_attempt, recorded_attempt
    from harness.hunt.repro import Goal, repro

    if (precision := call.precision) is not None and not 0 < precision < 0.5:
        raise InputError(f"--precision is {precision:g}; give a fraction below 0.5, such as 0.05")
    if call.target and call.attempt is not None:
        raise InputError("--attempt brings its own target; leave the check or command out")
    asked = replace(target_asked(call), commit=call.commit, warm=call.warm)
    home = Home.locate(as_path(call.home))
    if call.target:
        replayed = evaluated_attempt(home, asked.check, asked.matrix) if asked.check else None
    else:
        replayed = recorded_attempt(home, call.attempt, asked.matrix)
        call = replace(call, attempt=call.attempt or replayed.id)
    options = options_asked(replace(call, resume=False), None, resume=call.resume)
    options = replace(options, resume_command=replace(call, resume=True).line())
    asked = site.choose_lane(asked, replayed.lane if replayed else None)
    target = replay_target(replayed, home, asked) if replayed else find_target(asked)
    target = labelled(target, is_asked=call.commit is not None)
    options = site.arrange(options, target, asked, call.jobs)
    goal = Goal(call.attempts, 1 if call.until_failure else None, precision)
    with Display() as display:
        return repro(target, goal, options, display, replayed, call.metric)


def answer_bisect(call: BisectCall, site: Site) -> Answer:
    from harness.hunt.bisect import BisectRequest, bisect
    from harness.hunt.bisect_metric import bisect_metric
    from harness.hunt.builds.recipe import Recipe, repository_and_recipe
    from harness.hunt.decide.bisect import DEFAULT_BUDGET
    from harness.hunt.evidence import wanted_fault

    if call.build_cost is not None and not 0 <= call.build_cost < math.inf:
        raise InputError(f"--build-cost is {call.build_cost:g}; give 0 or more runs")
    if call.warm and call.on == "slurm":
        raise InputError("--warm cannot keep an engine between Slurm jobs; leave one of them out")
    asked = site.choose_lane(replace(target_asked(call), warm=call.warm))
    target = find_target(asked, in_checkout=True)
    recipe = Recipe(call.build, call.build_from, call.fresh)
    repo, recipe = repository_and_recipe(as_path(call.repo), recipe, asked)
    good, bad = repo.resolve(call.good, "--good"), repo.resolve(call.bad, "--bad")
    wanted, suspects = wanted_fault(call.signature), several(call.suspect)
    request = BisectRequest(
        good, bad, recipe, wanted, suspects, call.build_cost, seeks_fix=call.find == "fix"
    )
    pinned = replace(call, good=good, bad=bad, fresh=False)  # since HEAD moves on
    options = options_asked(pinned, call.max_runs or DEFAULT_BUDGET, resume=not call.fresh)
    options = site.arrange(options, target, asked, call.jobs)
    with Display() as display:
        if call.metric:
            return bisect_metric(target, repo, request, call.metric, options, display)
        return bisect(target, repo, request, options, display)


def answer_verify(call: VerifyCall, site: Site) -> Answer:
    from harness.hunt.builds.recipe import Recipe, repository_and_recipe
    from harness.hunt.decide.verify import DEFAULT_BUDGET
    from harness.hunt.evidence import wanted_fault
    from harness.hunt.verify import verify
    from harness.hunt.verify_metric import verify_metric

    if call.good and not call.metric:
        raise InputError("--good names the level that a number should come back to; add --metric")
    asked = site.choose_lane(target_asked(call))
    target = find_target(asked, in_checkout=True)
    recipe = Recipe(call.build, call.build_from, call.fresh)
    repo, recipe = repository_and_recipe(as_path(call.repo), recipe, asked)
    ends = repo.resolve(call.before, "--before"), repo.resolve(call.after, "--after")
    good = call.good and repo.resolve(call.good, "--good")
    pinned = replace(call, before=ends[0], after=ends[1], good=good, fresh=False)
    options = options_asked(pinned, call.max_runs or DEFAULT_BUDGET, resume=not call.fresh)
    options = site.arrange(options, target, asked, call.jobs)
    with Display() as display:
        if call.metric:
            sides = {**({"good": good} if good else {}), "before": ends[0], "after": ends[1]}
            return verify_metric(target, repo, sides, recipe, call.metric, options, display)
        return verify(target, repo, ends, recipe, wanted_fault(call.signature), options, display)


def answer_isolate(call: IsolateCall, site: Site) -> Answer:
    from harness.hunt.evidence import wanted_fault
    from harness.hunt.isolate import isolate
    from harness.hunt.ladder import users_switch

    own, asked = [users_switch(text) for text in several(call.switch)], target_asked(call)
    target = find_target(asked)
    options = options_asked(replace(call, fresh=False), call.max_runs, resume=not call.fresh)
    options = site.arrange(options, target, asked, call.jobs)
    whose = (call.vendor or target.job.vendor) if call.ladder else None
    with Display() as display:
        return isolate(
            target, own, whose, wanted_fault(call.signature), options, display, call.metric
        )
