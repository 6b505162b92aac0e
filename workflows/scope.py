"""What a step can read while its workflow runs, and the records from which that comes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from django.db.models import QuerySet

from core.schemas.shapes import Shape
from runs.keys import item_numbers
from runs.models import VERIFIED, Run
from runs.supervisor import RunSupervisor
from tools.calls.context import CallContext
from tools.catalog import find_tool
from workflows.definition import Definition, Step, steps_in_scope, walk_steps
from workflows.expressions import Expression, Path
from workflows.models import StepRecord, WorkflowVersion
from workflows.references import expand, references_in, whole_reference
from workflows.values import Budget, find_lost

State = StepRecord.State


@dataclass
class Scope:
    """One pass through a list of steps: a workflow's own, or a loop's for one item.

    Earlier values are read from the database when a reference asks for them, so that entering a
    run again costs the same wherever it stands. Its methods that query belong in a stage.
    """

    context: CallContext
    version: WorkflowVersion
    definition: Definition
    inputs: dict[str, Any]
    within: str  # the key of the call to this workflow, if it is nested
    steps: Sequence[Step]
    # It may be going on from before steps had records, when only events told what was skipped.
    may_lack_records: bool = False
    outer: "Scope | None" = None
    loop: Step | None = None
    item: Any = None
    marks: str = ""  # the numbers of its items, outermost first, as in "#0003#0001"
    _outcomes: dict[str, tuple[Any, str | None]] = field(default_factory=dict)
    _has_lost: bool = False  # whether a result within `_outcomes` was lost

    @property
    def supervisor(self) -> RunSupervisor:
        return RunSupervisor.of(self.context)

    @property
    def run(self) -> Run:
        return self.supervisor.run

    @property
    def records(self) -> QuerySet[StepRecord]:
        return StepRecord.objects.filter(run=self.run.pk)

    def key_of(self, step: Step) -> str:
        """Of its record, and of its call."""
        return (f"{self.within}/" if self.within else "") + step.id + self.marks

    def context_of(self, step: Step) -> CallContext:
        return replace(self.context, selection=self.version.selection_of(step.tool_names))

    def for_item(self, loop: Step, record: StepRecord) -> "Scope":
        marks = self.marks + record.key.removeprefix(record.loop)
        inner = {"steps": loop.steps or (), "loop": loop, "item": record.item, "marks": marks}
        return replace(self, outer=self, _outcomes={}, _has_lost=False, **inner)

    def new_record(self, step: Step, **fields: Any) -> StepRecord:
        own = {"within": self.within, "step": step.id, "version": self.version.pk}
        return StepRecord(run_id=self.run.pk, **{"key": self.key_of(step), **own, **fields})

    def records_of(self, steps: Sequence[Step]) -> list[StepRecord]:
        """One for each step. That of a step which has not begun is unsaved."""
        stored = self.records.filter(key__in=map(self.key_of, steps)).defer("value")
        by_id = {each.step: each for each in stored}
        return [by_id.get(step.id) or self.new_record(step) for step in steps]

    def expand(self, template: Any) -> Any:
        """Raises `BadReference`."""
        data = self._data_for(template)
        return expand(template, data, self._is_optional, has_lost=self._reads_lost())

    def holds(self, condition: str) -> bool:
        if not (test := whole_reference(condition)):
            return not condition
        data, lost = self._data_for(condition), self._reads_lost()
        return bool(
            test.evaluate(data, Budget(), self._is_optional, as_condition=True, has_lost=lost)
        )

    def values_of(self, steps: Sequence[Step]) -> dict[str, Any]:
        outcomes = self._finished([step.id for step in steps])
        return {step.id: outcomes[step.id][0] for step in steps}

    @cached_property
    def _own_steps(self) -> dict[str, Step]:
        return {step.id: step for step in steps_in_scope(self.steps)}

    def _chain(self) -> Iterator["Scope"]:
        """The outermost first."""
        yield from self.outer._chain() if self.outer else ()
        yield self

    def _reads_lost(self) -> bool:
        return any(scope._has_lost for scope in self._chain())

    def _data_for(self, template: Any) -> dict[str, Any]:
        paths = [path for path in _paths_in(template) if path[:1] in ((), ("steps",), ("errors",))]
        named, reads_all = {path[1] for path in paths if path[1:]}, any(len(p) < 2 for p in paths)
        # A step in a branch that was not taken has no record.
        outcomes: dict[str, tuple[Any, str | None]] = dict.fromkeys(sorted(named), (None, None))
        for scope in self._chain():
            outcomes |= scope._finished([e for e in scope._own_steps if reads_all or e in named])
        data: dict[str, Any] = {
            "inputs": self.inputs,
            "steps": {name: value for name, (value, _) in outcomes.items()},
            "errors": {name: error for name, (_, error) in outcomes.items()},
        }
        if self.loop:
            items = {each.loop.id: each.item for each in self._chain() if each.loop}
            data |= {"item": self.item, "index": item_numbers(self.marks)[-1] - 1, "items": items}
        return data

    def _finished(self, ids: Sequence[str]) -> dict[str, tuple[Any, str | None]]:
        """The value and the error of each of these steps of its own that has finished."""
        keys = [self.key_of(self._own_steps[each]) for each in ids if each not in self._outcomes]
        for record in self.records.filter(key__in=keys, is_finished=True) if keys else ():
            value = record.value
            if record.total is not None:
                items = self.records.filter(loop=record.key).exclude(state=State.FILTERED)
                value = list(items.order_by("key").values_list("value", flat=True))
            if find_lost(value):
                self._has_lost = True
            self._outcomes[record.step] = value, record.error or None
        return {each: self._outcomes[each] for each in ids if each in self._outcomes}

    def _is_optional(self, expression: Expression, name: str) -> bool:
        schemas = self._schemas_behind(expression.reads)
        return name == VERIFIED or any(name in _optional_names(each) for each in schemas)

    def _schemas_behind(self, paths: Iterable[Path]) -> Iterator[Any]:
        """The schemas that describe what these paths read."""
        for root, *names in filter(None, paths):
            if root == "inputs":
                inputs = self.definition.inputs
                yield from (inputs[each] for each in inputs if names[:1] in ([], [each]))
            elif root == "steps":
                named = [each for each in self.definition.all_steps if names[:1] == [each.id]]
                yield from (self._output_schema(step) for _, step in walk_steps(named))
            for scope in self._chain():
                is_read = scope is self if root == "item" else root == "items"
                if is_read and scope.loop and scope.outer:
                    yield from scope.outer._schemas_behind(_paths_in(scope.loop.for_each))

    def _output_schema(self, step: Step) -> Any:
        tool = find_tool(self.context_of(step), step.calls) if step.calls else None
        return step.output_schema or (tool and tool.output_schema)


def _paths_in(template: Any) -> set[Path]:
    return {path for each in references_in(template) for path in each.expression.reads}


def _optional_names(schema: Any) -> Iterator[str]:
    """The properties, at any depth, that a schema does not require or allows to be null."""
    if isinstance(schema, Mapping):
        shape = Shape.of(schema, {})
        for name, each in shape.properties().items():
            if name not in shape.required or each.nullable:
                yield name
    if isinstance(schema, Mapping | list):
        for child in schema.values() if isinstance(schema, Mapping) else schema:
            yield from _optional_names(child)
