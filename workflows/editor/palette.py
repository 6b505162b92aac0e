"""What the Steps tab offers a builder, as data for its script. It names only what they may see."""

from typing import Any
from uuid import UUID

from django.db.models import Q, Value
from django.db.models.functions import Concat

from accounts.models import Member
from core.schemas.shapes import Shape
from runs.keys import ITEM_MARK
from tools.calls.results import HAPPENED
from tools.catalog import Tool, Toolset, all_toolsets
from tools.models import ToolCall
from tools.resources.models import Resource
from tools.servers.provider import offered_tools, toolsets_of
from workflows.definition import RESOURCE, RUN_CODE, resource_kind
from workflows.models import Workflow
from workflows.starting import chosen_toolsets
from workflows.step_calls import step_value
from workflows.values import json_type

MAX_TOOLS_SHOWN = 40
MAX_FIELDS = 100
MAX_DESCRIPTION = 240
KEY_TREE_DEPTH = 3
KEY_TREE_WIDTH = 20


def bound_tools(member: Member, workflow: Workflow) -> list[tuple[Toolset, Tool]]:
    selection = workflow.selection
    own_names = {name.partition("_")[2] for name in workflow.bindings}
    servers = map(UUID, selection.ids("server"))
    rows = offered_tools(member).filter(server__in=list(servers), name__in=own_names)
    return [
        (toolset, tool)
        for toolset in (*toolsets_of(rows), *chosen_toolsets(member, selection.without("server")))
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
    on_servers, total = ([], 0) if kind == "agent" else _find_server_tools(member, words)
    others = [
        (toolset, tool)
        for toolset in all_toolsets(member, without="server")
        if toolset.key != workflow.key and kind != ("tool" if toolset.kind == "agent" else "agent")
        for tool in toolset.tools
        if tool.name != RUN_CODE
        and _has_words(words, toolset.name, tool.name, tool.title, tool.description)
    ]
    shown = [_describe_tool(member, *each) for each in (on_servers + others)[:MAX_TOOLS_SHOWN]]
    return shown, total + len(others) - len(shown)


def _find_server_tools(member: Member, words: list[str]) -> tuple[list[tuple[Toolset, Tool]], int]:
    """The first that have all the words, and how many do. Only those first are read whole."""
    rows = offered_tools(member).order_by("server__name", "server__slug", "id")
    if words:
        # Not in SQL: SQLite knows the case of ASCII letters only.
        name = Concat("server__slug", Value("_"), "name")
        texts = rows.values_list("id", "server__name", name, "title", "description")
        ids = [each[0] for each in texts if _has_words(words, *each[1:])]
        first, total = ids[:MAX_TOOLS_SHOWN], len(ids)
    else:
        first, total = list(rows.values_list("id", flat=True)[:MAX_TOOLS_SHOWN]), rows.count()
    toolsets = toolsets_of(rows.filter(id__in=first))
    return [(toolset, tool) for toolset in toolsets for tool in toolset.tools], total


def last_run_key_trees(member: Member, workflow: Workflow) -> dict[str, Any]:
    """The names within each step's value, by step id, from the member's own last run of it."""
    run = workflow.runs.filter(run_as=member).order_by("-created_at").first()
    if run is None:
        return {}
    done = run.calls().filter(status=ToolCall.Status.SUCCEEDED).exclude(key__contains="/")
    trees = {}
    for step in workflow.parsed.calling_steps:
        of_step = Q(key=step.id) | Q(key__startswith=step.id + ITEM_MARK)
        if record := done.filter(of_step, name=step.calls).exclude(summary=HAPPENED).first():
            trees[step.id] = _key_tree_of_value(step_value(step, record), KEY_TREE_DEPTH)
    return trees


def _has_words(words: list[str], *texts: str) -> bool:
    return all(map(" ".join(texts).lower().__contains__, words))


def _describe_tool(member: Member, toolset: Toolset, tool: Tool) -> dict[str, Any]:
    takes = Shape.of(tool.input_schema, tool.input_schema)
    gives = tool.output_schema or {}
    described: dict[str, Any] = {
        "name": tool.name,
        "title": tool.title,
        "group": {"agent": "Agents", "workflow": "Workflows"}.get(toolset.kind, toolset.name),
        "description": tool.description[:MAX_DESCRIPTION],
        "approval": tool.approval if tool.needs_approval and not tool.rule.when else "",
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
    """A key tree has a value's keys, one item for a list, and the type's name for all else."""
    if shape.type == "array":
        return [_key_tree_of_shape(shape.items(), depth - 1) if depth else None]
    named = list(shape.properties().items())[:KEY_TREE_WIDTH] if depth else []
    return {name: _key_tree_of_shape(each, depth - 1) for name, each in named} or shape.type or None


def _key_tree_of_value(value: Any, depth: int) -> Any:
    if isinstance(value, list):
        return [_key_tree_of_value(value[0], depth - 1) if value and depth else None]
    named = list(value.items())[:KEY_TREE_WIDTH] if depth and isinstance(value, dict) else []
    return {name: _key_tree_of_value(each, depth - 1) for name, each in named} or json_type(value)
