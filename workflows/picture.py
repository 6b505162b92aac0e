"""A workflow's steps, branches and loops as one compact picture, for a draft or a run."""

import hashlib
from collections.abc import Iterator, Sequence

from django.template.loader import render_to_string

from runs.display.blocks import Block
from runs.display.layouts import Loop, Picture
from runs.models import Run
from workflows.definition import Definition, Fault, walk_steps
from workflows.progress import StepProgress, outline, run_progress


def draw_draft(definition: Definition, faults: Sequence[Fault]) -> str:
    """As HTML. Each step is a button, and those with a fault are marked."""
    places = {fault.place[:length] for fault in faults for length in range(len(fault.place) + 1)}
    faulty = {step.id for place, step in walk_steps(definition.steps) if place in places}
    context = {"steps": outline(definition), "is_draft": True, "faulty": faulty}
    return render_to_string("workflows/picture.html", context).strip()


def draw_run(run: Run) -> Picture:
    steps = run_progress(run)
    version = hashlib.sha256(repr(steps).encode()).hexdigest()[:16]
    block = Block(f"run-{run.pk}-picture", "picture", {"steps": steps}, version)
    return Picture(block, dict(_outermost_loops(steps)))


def _outermost_loops(steps: Sequence[StepProgress]) -> Iterator[tuple[str, Loop]]:
    for each in steps:
        if each.step.for_each:
            loop = Loop(each.step.id, each.total, each.done, each.failed)
            yield from ((step.id, loop) for _, step in walk_steps([each.step]))
        else:
            yield from _outermost_loops([*each.steps, *each.otherwise])
