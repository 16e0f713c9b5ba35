"""GitHub Actions' workflows. No expression stands in a script: values reach it as variables."""

import json
from collections.abc import Mapping

from harness.fleet import hunt_inputs, scripts
from harness.fleet.build_plan import EARLIER, PLAN, REPORT, RESULTS, shard_name, slug, step_key
from harness.fleet.scripts import Node, quote
from harness.fleet.services import DOWNLOAD_VARIABLE
from harness.fleet.shards import shard_counts
from harness.matrix import Matrix
from harness.matrix.ci_keys import COMMIT

_PLAN_ARTIFACT = {"name": "nightowl-plan", "path": str(PLAN)}
_PLAN_OUTPUTS = ("commit", "lanes", "merged")
_WEBHOOK = {"NIGHTOWL_WEBHOOK_URL": "${{ secrets.NIGHTOWL_WEBHOOK_URL }}"}
_TOKEN = {"GITHUB_TOKEN": "${{ github.token }}"}


def nightly(matrix: Matrix) -> str:
    commit = {"description": "The engine's commit; without one, the newest", "type": "string"}
    triggers = {
        "schedule": [{"cron": matrix.settings.ci.schedule}],
        "workflow_dispatch": {"inputs": {"commit": commit}},
    }
    plan = _plan_job(matrix, {"NIGHTOWL_COMMIT": "${{ inputs.commit }}"})
    lanes = {step_key(lane): _lane_job(matrix, lane, n) for lane, n in shard_counts(matrix).items()}
    purpose = "A night: plan, lanes and report."
    return _workflow(matrix, "nightly", triggers, plan, lanes, purpose, alarm=_alarm_job(matrix))


def hunt(matrix: Matrix) -> str:
    inputs: dict[str, Node] = {
        name: {"description": description, "type": "string"}
        for name, description in hunt_inputs.DESCRIPTIONS.items()
    }
    inputs["kind"] |= {"type": "choice", "options": list(hunt_inputs.KINDS), "required": True}
    typed = {hunt_inputs.variable(name): f"${{{{ inputs.{name} }}}}" for name in inputs}
    lanes = {
        step_key(lane): {"if": f"contains(fromJSON(needs.plan.outputs.lanes), '{slug(lane)}')"}
        | _lane_job(matrix, lane, 1)
        for lane in matrix.lanes
    }
    triggers = {"workflow_dispatch": {"inputs": inputs}}
    plan = _plan_job(matrix, typed, "--hunt")
    return _workflow(matrix, "hunt", triggers, plan, lanes, "A repro, bisect or compare on demand.")


def _workflow(
    matrix: Matrix, name: str, triggers: Node, plan: Node, lanes: Node, purpose: str, **last: Node
) -> str:
    workflow = {
        "name": f"Nightowl {name}",
        "on": triggers,
        "permissions": {"contents": "read"},
        "jobs": {"plan": plan, **lanes, "report": _report_job(matrix), **last},
    }
    return scripts.as_yaml(workflow, f"{purpose} It belongs in .github/workflows/.")


def _plan_job(matrix: Matrix, typed: Mapping[str, str], *options: str) -> Node:
    variables = {**typed, **_secrets(matrix, runs_engine=False)}
    return {
        "runs-on": _runner("NIGHTOWL_RUNS_ON", matrix.settings.ci.runs_on),
        "timeout-minutes": scripts.PLAN_MINUTES,
        "outputs": {name: f"${{{{ steps.plan.outputs.{name} }}}}" for name in _PLAN_OUTPUTS},
        "steps": [
            *_set_up(matrix),
            {"id": "plan", **_run(matrix, "Plan", variables, "plan", *options)},
            _upload(_PLAN_ARTIFACT | {"overwrite": True}),
        ],
    }


def _lane_job(matrix: Matrix, lane: str, shards: int) -> Node:
    ci, is_cpu = matrix.lanes[lane].ci, matrix.vendor_of(lane) == "cpu"
    default_runner = matrix.settings.ci.runs_on if is_cpu else ["self-hosted", slug(lane)]
    runner_variable = f"NIGHTOWL_RUNS_ON_{slug(lane).upper().replace('-', '_')}"
    artifact = f"nightowl-results-{shard_name(lane, '${{ matrix.shard }}')}"
    variables = {"SHARD": "${{ matrix.shard }}", **_secrets(matrix, runs_engine=True)}
    results = {
        "name": artifact + ".${{ github.run_attempt }}",
        "path": f"{RESULTS}\n!{RESULTS}/*/index.sqlite*\n",
    }
    return {
        "needs": "plan",
        "runs-on": _runner(runner_variable, ci.runs_on or default_runner),
        "timeout-minutes": ci.timeout_minutes,
        "strategy": {"fail-fast": False, "matrix": {"shard": list(range(shards))}},
        **({"container": _container(matrix, lane, ci.image)} if ci.image else {}),
        "steps": [
            *_set_up(matrix, lane),
            _download(_PLAN_ARTIFACT),
            _download({"pattern": f"{artifact}.*", "path": str(EARLIER)}),
            _run(matrix, "Run", variables, "lane", f"--lane {quote(lane)}", '--shard="$SHARD"'),
            {"if": "always()", **_upload(results)},
        ],
    }


def _report_job(matrix: Matrix) -> Node:
    """It needs no lane, since a job without a runner stays queued for a day."""
    variables = _secrets(matrix, runs_engine=False) | _WEBHOOK
    variables[DOWNLOAD_VARIABLE] = "${{ steps.results.outcome }}"
    results = {"pattern": "nightowl-results-*", "path": str(RESULTS), "merge-multiple": True}
    report = {"name": "nightowl-report", "path": str(REPORT), "overwrite": True}
    is_in_git = not matrix.settings.ci.history.store
    return {
        "needs": "plan",
        "runs-on": _runner("NIGHTOWL_RUNS_ON", matrix.settings.ci.runs_on),
        "timeout-minutes": scripts.report_minutes(matrix),
        "permissions": {"contents": "write" if is_in_git else "read", "actions": "write"},
        "outputs": {"reported": "${{ steps.report.outputs.reported }}"},
        "steps": [
            *_set_up(matrix),
            _download(_PLAN_ARTIFACT),
            {"id": "wait", "continue-on-error": True, **_run(matrix, "Wait", _TOKEN, "wait")},
            {"id": "results", "if": "always()", "continue-on-error": True, **_download(results)},
            {"id": "report", "if": "always()", **_run(matrix, "Report", variables, "report")},
            {"if": "always()", **_upload(report | {"if-no-files-found": "ignore"})},
            {
                "if": "always() && steps.wait.outputs.unfinished == 'true'",
                **_run(matrix, "Cancel the lanes that never came", _TOKEN, "cancel"),
            },
        ],
    }


def _alarm_job(matrix: Matrix) -> Node:
    """It needs no checkout and no Nightowl, so that it outlives whatever broke those."""
    run = "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
    return {
        "needs": ["plan", "report"],
        "if": "always() && needs.report.outputs.reported != 'true'",
        "runs-on": _runner("NIGHTOWL_RUNS_ON", matrix.settings.ci.runs_on),
        "timeout-minutes": 5,
        "steps": [{"name": "Tell the chat", "env": dict(_WEBHOOK), "run": scripts.alarm(run)}],
    }


def _runner(variable: str, labels: list[str]) -> str:
    """A variable of the repository can move the job to other runners, without a commit."""
    return f"${{{{ fromJSON(vars.{variable} || '{json.dumps(labels)}') }}}}"


def _container(matrix: Matrix, lane: str, image: str) -> Node:
    options = ["--ipc host", *(f"--device {file}" for file in scripts.device_files(matrix, lane))]
    if matrix.vendor_of(lane) == "nvidia":
        options.append("--gpus all")
    named = image.replace(COMMIT, "${{ needs.plan.outputs.commit }}")
    if unmerged := matrix.lanes[lane].ci.unmerged_image:
        forms = (name.replace(COMMIT, "{0}") for name in (image, unmerged))
        either = (f"format('{form}', needs.plan.outputs.commit)" for form in forms)
        named = f"${{{{ needs.plan.outputs.merged == 'true' && {' || '.join(either)} }}}}"
    return {
        "image": named,
        "options": " ".join(options),
        "volumes": scripts.volumes(matrix.lanes[lane].ci),
    }


def _set_up(matrix: Matrix, lane: str | None = None) -> list[Node]:
    """Lanes run the engine's code, so they keep no token."""
    checkout: Node = {"persist-credentials": lane is None}
    if matrix.settings.ci.repo is None:
        checkout["fetch-depth"] = 0  # the checkout's commits are the engine's
    return [
        {"uses": "actions/checkout@v4", "with": checkout},
        {"name": "Install Nightowl", "run": scripts.install(matrix, lane)},
    ]


def _run(matrix: Matrix, name: str, variables: Mapping[str, str], *words: str) -> Node:
    return {"name": name, "env": dict(variables), "run": f"exec {scripts.step(matrix, *words)}"}


def _upload(options: Mapping[str, object]) -> Node:
    return {"uses": "actions/upload-artifact@v4", "with": dict(options)}


def _download(options: Mapping[str, object]) -> Node:
    return {"uses": "actions/download-artifact@v4", "with": dict(options)}


def _secrets(matrix: Matrix, *, runs_engine: bool) -> dict[str, str]:
    ci = matrix.settings.ci
    names = ci.secrets if runs_engine else ci.all_secrets
    return {name: f"${{{{ secrets.{name} }}}}" for name in names}
