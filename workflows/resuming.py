"""Resuming a failed run where it failed, on its own version or a mended one."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.template.defaultfilters import pluralize

from accounts.audit import audit
from accounts.models import Member
from core.errors import Refused
from runs.keys import ITEM_MARK
from runs.lifecycle import reopen_run
from runs.models import VERIFIED, Run, Surface
from tools.models import ToolCall
from workflows.attempts import failed_calls, is_in_doubt, own_calls, reopen_steps, steps_halfway
from workflows.definition import Definition, Step, validate_inputs, walk_steps
from workflows.models import Workflow, WorkflowRun, WorkflowVersion
from workflows.progress import ENDED, StepProgress, run_progress
from workflows.starting import check_connections, require_runnable
from workflows.validation import find_faults
from workflows.versions import version_to_test

# Stands before the error of a run that had failed when a restored backup was made.
MAY_BE_RESUMED = (
    "Pinkfish was restored from a backup, and this run may have been resumed since. "
    "Resume it only if it was not, on its own Resume page."
)
# These say how a step is attempted, and not what it does.
_MAY_CHANGE = {"retry", "on_error", "at_once", "approval", "approvers", "steps", "otherwise"}
_KEPT_AS = {"skipped": "It was skipped.", "continued": "It failed, and the run went on."}


@dataclass(frozen=True)
class Loan:
    """What the person whose accounts a run uses accepts now: as `versions` and `picks` on a run."""

    versions: Mapping[str, str]
    picks: Mapping[str, str]


# Each gives the loan for a run that it started, or None. It raises `Refused` if that has ended.
LENDERS: list[Callable[[Run], Loan | None]] = []


@dataclass
class ResumePlan:
    version: WorkflowVersion
    versions: Mapping[str, str] | None
    picks: Mapping[str, str]
    inputs: dict[str, Any] = field(default_factory=dict)
    obstacle: str = ""  # why the run cannot go on with this version


@dataclass(frozen=True)
class PlannedStep:
    step: Step
    depth: int
    is_kept: bool
    is_conditional: bool  # whether it runs is yet to be decided
    note: str


def resumable_link(member: Member, run: Run) -> WorkflowRun:
    """Raises `Refused` unless `member` may resume the run now, on some version."""
    link = WorkflowRun.objects.select_related("version__workflow").filter(run=run).first()
    if link is None:
        raise Refused("Only a run of a workflow that still exists can be resumed.")
    if run.run_as_id != member.pk:
        raise Refused("Only the person whose run it is can resume it.")
    if link.samples is not None:
        raise Refused("A test on samples cannot be resumed.")
    if run.status != Run.Status.FAILED:
        raise Refused(f"Only a failed run can be resumed. This one is {run.status}.")
    require_runnable(member, link.version, run.surface)
    if any(is_in_doubt(run, call) for call in failed_calls(run)):
        raise Refused(
            "A call's outcome is unknown. First say on the run's page whether it happened."
        )
    return link


def plan_resume(member: Member, run: Run) -> tuple[ResumePlan, ResumePlan | None]:
    """The plan on its own version, and that on a newer one if there is one. Raises `Refused`."""
    own = resumable_link(member, run).version
    loan = None if run.versions is None else _current_loan(run)
    picks = run.picks | dict(loan.picks if loan else {})
    plans = [ResumePlan(own, run.versions, picks, run.input)]
    newest, versions = _newest_version(run, own.workflow, loan), loan.versions if loan else None
    if newest and (newest.definition() != own.definition() or versions != run.versions):
        plans.append(mended := ResumePlan(newest, versions, picks))
        try:
            mended.inputs = _inputs_for(run, newest)
            mended.obstacle = _first_fault(newest) or find_obstacle(run, own, newest)
        except Refused as refusal:
            mended.obstacle = f"The run's inputs do not fit it. {refusal}"
    for plan in plans:
        # A draft's version is not stored yet. Its run checks connections at each step.
        if not plan.obstacle and not plan.version._state.adding:
            plan.obstacle = check_connections(member, plan.version, picks, plan.versions).message
    return plans[0], plans[1] if plans[1:] else None


@transaction.atomic
def resume_run(member: Member, run: Run, *, mended: bool | None = None, seen: str = "") -> Run:
    """Queue a failed run again. Raises `Refused`.

    With `mended` left out, it goes on with the newest version if that fits. `seen` is the
    `signature` of the plan that the person was shown.
    """
    # A trigger is locked before its run, as when it fires.
    if run.versions is not None and run.run_as_id == member.pk:
        _current_loan(run)
    run.refresh_from_db(from_queryset=Run.objects.select_for_update(no_key=True))
    own, newer = plan_resume(member, run)
    plan = newer if newer and (mended or (mended is None and not newer.obstacle)) else own
    if seen and seen != signature(run, plan):
        raise Refused("The run or its workflow has changed meanwhile. Look at it again.")
    if not seen and run.error.startswith(MAY_BE_RESUMED):
        raise Refused(MAY_BE_RESUMED)
    if plan.obstacle:
        raise Refused(plan.obstacle)
    version = plan.version
    if version._state.adding:
        version = version_to_test(member, version.workflow)
    reopen_steps(run)
    if version != own.version:
        forget_steps_not_begun(run, own.version)
        WorkflowRun.objects.filter(run=run).update(version=version)
    reopen_run(run, input=plan.inputs, versions=plan.versions, picks=plan.picks)
    audit(member, "resumed", run, version=version.number)
    return run


def signature(run: Run, plan: ResumePlan) -> str:
    shown = (run.finished_at, run.error, plan.version.definition(), plan.versions)
    return hashlib.sha256(repr(shown).encode()).hexdigest()


def _current_loan(run: Run) -> Loan:
    if loan := next(filter(None, (lender(run) for lender in LENDERS)), None):
        return loan
    raise Refused("The trigger that started this run was deleted.")


def _newest_version(run: Run, workflow: Workflow, loan: Loan | None) -> WorkflowVersion | None:
    if loan:
        accepted = loan.versions.get(workflow.key)
        return workflow.versions.filter(pk=accepted).first() if accepted else None
    if run.surface == Surface.PREVIEW:
        return WorkflowVersion(workflow=workflow, **workflow.definition())
    return workflow.published


def _first_fault(version: WorkflowVersion) -> str:
    return next(map(str, find_faults(version.parsed, version.bindings)), "")


def _inputs_for(run: Run, version: WorkflowVersion) -> dict[str, Any]:
    """The run's inputs, with the version's new defaults. Its files and claims stay as they are."""
    definition = version.parsed
    stored = [name for name in (*definition.file_inputs, VERIFIED) if name in run.input]
    others = {name: each for name, each in definition.inputs.items() if name not in stored}
    given = {name: value for name, value in run.input.items() if name in others}
    return validate_inputs(Definition(inputs=others), given) | {e: run.input[e] for e in stored}


def version_to_go_on(run: Run, within: str, offered: WorkflowVersion) -> WorkflowVersion:
    """For a nested workflow: `offered`, unless it changes what an earlier attempt finished."""
    begun = run.step_records.filter(within=within).values_list("version", flat=True)
    if (pk := begun.first()) in (None, offered.pk):
        return offered
    own = WorkflowVersion.objects.filter(pk=pk, workflow=offered.workflow_id).first()
    if own is None:
        raise Refused("The workflow that this step began with was deleted.")
    if find_obstacle(run, own, offered, within):
        return own
    forget_steps_not_begun(run, own, within)
    run.step_records.filter(within=within).update(version=offered.pk)
    return offered


def find_obstacle(run: Run, own: WorkflowVersion, new: WorkflowVersion, within: str = "") -> str:
    """Why what the run has done does not fit `new`, or an empty string.

    A finished step must be unchanged. A loop or group that is partly done must keep its place and
    its list, but what it has yet to do may be mended.
    """
    finished, begun = _steps_done(run, own, within)
    before, after = _by_id(own), _by_id(new)
    for name, (around, step) in before.items():
        if name not in begun:
            continue
        if name not in after:
            return f"The step “{name}” has run, and is missing from this version."
        now_around, now = after[name]
        if (around, step.for_each, step.kind) != (now_around, now.for_each, now.kind):
            return (
                f"The step “{name}” has run, and has another place, kind or list in this version."
            )
        if name in finished and _meaning(own, step) != _meaning(new, now):
            return f"The step “{name}” has run, and is different in this version."
    return ""


def forget_steps_not_begun(run: Run, own: WorkflowVersion, within: str = "") -> None:
    """So that a mended version works out their items and conditions afresh."""
    _, begun = _steps_done(run, own, within)
    run.step_records.filter(within=within).exclude(step__in=begun).delete()


def _steps_done(run: Run, own: WorkflowVersion, within: str) -> tuple[set[str], set[str]]:
    """The ids of the steps that must not change, and of all in which something has finished."""
    records = run.step_records.filter(within=within, is_finished=True)
    calls = own_calls(run, within).filter(status=ToolCall.Status.SUCCEEDED).only("key")
    keys = {*records.values_list("key", flat=True), *(call.key for call in calls)}
    own_keys = {key.rpartition("/")[2] for key in keys}
    halfway = steps_halfway(run, within)
    touched = halfway | {key.partition(ITEM_MARK)[0] for key in own_keys}
    steps = _by_id(own)
    begun = touched | {group for each in touched & {*steps} for group, _ in steps[each][0]}
    # A script may be mended halfway, since each call that it makes again is compared.
    fixed = own_keys | {each for each in halfway & {*steps} if steps[each][1].kind != "code"}
    return fixed & {*steps}, begun


def _by_id(version: WorkflowVersion) -> dict[str, tuple[tuple[tuple[str, Any], ...], Step]]:
    """Each step, after the ids and branches of the groups around it."""
    steps = dict(walk_steps(version.parsed.steps))
    return {
        step.id: (tuple((steps[at[:n]].id, at[n]) for n in range(2, len(at), 2)), step)
        for at, step in steps.items()
    }


def _meaning(version: WorkflowVersion, step: Step) -> Any:
    tools = [version.bindings.get(name) for name in step.tool_names]
    inner = {key: [_meaning(version, e) for e in steps] for key, steps in step.branches.items()}
    return step.model_dump(exclude=_MAY_CHANGE), tools, inner


def planned_steps(run: Run, plan: ResumePlan) -> Iterator[PlannedStep]:
    """Each step of the plan's version: whether it is kept or will run, and how much of it."""
    known = {each.step.id: each for each in _flatten(run_progress(run))}
    halfway = steps_halfway(run)
    steps = dict(walk_steps(plan.version.parsed.steps))
    for place, step in steps.items():
        around = [steps[place[:n]] for n in range(2, len(place), 2)]
        states = [known[each.id].state if each.id in known else "" for each in (*around, step)]
        loops = [index for index, each in enumerate(around) if each.for_each]
        # Inside a loop, a step is done only when its outermost loop is.
        is_kept = any(state in ENDED for state in states[: loops[0] + 1 if loops else None])
        progress, note = known.get(step.id), ""
        kept = progress.kept if progress else 0
        if progress and is_kept:
            note = _KEPT_AS.get(progress.state, "")
        elif progress and kept and step.for_each:
            note = f"{kept:,} of {progress.total:,} items are kept. The others will run."
        elif kept:
            note = f"It is kept for {kept:,} item{pluralize(kept)}."
        elif step.id in halfway:
            note = "It goes on where it stopped. Its finished calls are kept."
        is_conditional = any(e.condition for e in (*around, step)) and states[-1] in ("", "pending")
        yield PlannedStep(step, len(around), is_kept, is_conditional, note)


def _flatten(tree: list[StepProgress]) -> Iterator[StepProgress]:
    for each in tree:
        yield each
        yield from _flatten(each.steps + each.otherwise)
