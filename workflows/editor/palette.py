"""What the Steps tab offers a builder, as data for its script. It names only what they may see."""

from typing import Any

from accounts.models import Member
from core.schemas.shapes import Shape
from runs.models import ITEM_MARK
from tools.catalog import Tool, Toolset, all_toolsets
from tools.models import ToolCall
from tools.resources.models import Resource
from workflows.definition import RESOURCE, RUN_CODE, resource_kind
from workflows.models import Workflow
from workflows.starting import chosen_toolsets
from workflows.steps import step_value

MAX_TOOLS_SHOWN = 40
MAX_FIELDS = 100
MAX_DESCRIPTION = 240
KEY_TREE_DEPTH = 3
KEY_TREE_WIDTH = 20


def bound_tools(member: Member, workflow: Workflow) -> list[tuple[Toolset, Tool]]:
    return [
        (toolset, tool)
        for toolset in chosen_toolsets(member, workflow.selection)
        for tool in toolset.tools
        if tool.name in workflow.bindings
    ]


def tools_in_use(member: Member, workflow: Workflow) -> dict[str, Any]:
    return {
        tool.name: _describe_tool(member, toolset, tool)
        for toolset, tool in bound_tools(member, workflow)
    }


def find_tools(member: Member, workflow: Workflow, kind: str, query: str) -> tuple[list[Any], int]:
    """The first tools that have all the words, and how many more there are. `kind` is "agent",
    "tool" (all but agents) or anything else for both."""
    words = query.lower().split()
    found = [
        (toolset, tool)
        for toolset in all_toolsets(member)
        if toolset.key != workflow.key and kind != ("tool" if toolset.kind == "agent" else "agent")
        for tool in toolset.tools
        if tool.name != RUN_CODE and all(word in _search_text(toolset, tool) for word in words)
    ]
    shown = [_describe_tool(member, *each) for each in found[:MAX_TOOLS_SHOWN]]
    return shown, len(found[MAX_TOOLS_SHOWN:])


def last_run_key_trees(member: Member, workflow: Workflow) -> dict[str, Any]:
    """The names within each step's value, by step id, from the member's own last run of it."""
    run = workflow.runs.filter(run_as=member).order_by("-created_at").first()
    if run is None:
        return {}
    done = run.calls().filter(status=ToolCall.Status.SUCCEEDED).exclude(key__contains="/")
    trees = {}
    for step in workflow.parsed.steps:
        keys = {"key__startswith": step.id + ITEM_MARK} if step.for_each else {"key": step.id}
        if record := done.filter(name=step.calls, **keys).first():
            trees[step.id] = _key_tree_of_value(step_value(step, record), KEY_TREE_DEPTH)
    return trees


def _search_text(toolset: Toolset, tool: Tool) -> str:
    return f"{toolset.name} {tool.name} {tool.title} {tool.description}".lower()


def _describe_tool(member: Member, toolset: Toolset, tool: Tool) -> dict[str, Any]:
    takes = Shape.of(tool.input_schema, tool.input_schema)
    gives = tool.output_schema or {}
    described: dict[str, Any] = {
        "name": tool.name,
        "title": tool.title,
        "group": {"agent": "Agents", "workflow": "Workflows"}.get(toolset.kind, toolset.name),
        "description": tool.description[:MAX_DESCRIPTION],
        "approval": tool.approval if tool.needs_approval else "",
        "fields": [
            {
                "name": name,
                "type": shape.type,
                "required": name in takes.required,
                "help": shape.text("description")[:MAX_DESCRIPTION],
                "choices": [value for value, _ in shape.choices()[:MAX_FIELDS]],
            }
            for name, shape in list(takes.properties().items())[:MAX_FIELDS]
            if name != "PCID"
        ],
        "gives": _key_tree_of_shape(Shape.of(gives, gives), KEY_TREE_DEPTH),
    }
    if kind := resource_kind(tool.name):
        stores = Resource.objects.restrict(member).filter(kind=kind)
        field = next(each for each in described["fields"] if each["name"] == RESOURCE)
        field |= {"required": True, "help": f"Which {kind.label.lower()}.", "fixed": True}
        field["choices"] = list(stores.values_list("slug", flat=True)[:MAX_FIELDS])
    return described


def _key_tree_of_shape(shape: Shape, depth: int) -> Any:
    """A key tree has a value's keys, one item for a list, and null in place of all else."""
    if shape.type == "array":
        return [_key_tree_of_shape(shape.items(), depth - 1) if depth else None]
    named = list(shape.properties().items())[:KEY_TREE_WIDTH] if depth else []
    return {name: _key_tree_of_shape(each, depth - 1) for name, each in named} or None


def _key_tree_of_value(value: Any, depth: int) -> Any:
    if isinstance(value, list):
        return [_key_tree_of_value(value[0], depth - 1) if value and depth else None]
    named = list(value.items())[:KEY_TREE_WIDTH] if depth and isinstance(value, dict) else []
    return {name: _key_tree_of_value(each, depth - 1) for name, each in named} or None
