"""The answers of `capabilities_discover` and `capability_details`."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, get_args

from tools.calls.context import CallContext, ToolError
from tools.catalog import Tool, annotations_of, find_tool
from tools.consent.records import as_shown_to_model
from tools.discovery.learning import record_discovery
from tools.discovery.live_index import live_index
from tools.discovery.ranking.documents import MAX_TEXT_LENGTH
from tools.discovery.ranking.embedder import Embedder
from tools.discovery.ranking.index import Query, make_query
from tools.discovery.retrieval_model import embedder_loader
from tools.discovery.sources import Entry, Kind, SkillContext, find_entries, tool_and_server_names
from tools.discovery.tool_index import tool_index

MAX_RESULTS = 10  # of each kind
MAX_ITEMS = 50
MAX_ITEM_LENGTH = 400
# The best tools are listed however unlikely. Anything else must reach this.
MIN_CONFIDENCE = 0.1
MAX_HINTED_NAMES = 5

LISTS = {
    "tool": "tools",
    "connection": "connections",
    "resource": "resources",
    "agentSkill": "skills",
}
PCID = {
    "type": "string",
    "description": "The id of the connection to use. Needed only if several of yours fit.",
}

Answer = dict[str, list[dict[str, Any]]]


def discover(
    context: CallContext,
    request: str,
    types: Collection[str] | None = None,
    skill_context: str | None = None,
) -> Answer:
    """The tools, connections, resources and skills that fit `request`, best first.

    Raises `ToolError` for an invalid argument.
    """
    kinds = _requested_kinds(types)
    if not request.strip() or len(request) > MAX_TEXT_LENGTH:
        raise ToolError(f"Describe the task in 1 to {MAX_TEXT_LENGTH:,} characters.")
    if skill_context not in (None, *get_args(SkillContext)):
        raise ToolError(f"context must be one of: {', '.join(get_args(SkillContext))}.")
    embedder = embedder_loader().current()
    query = make_query(request, embedder)
    index = tool_index(context.member.organization_id)
    names = index.findable(context)
    matches = index.current(embedder).search(query, names, MAX_RESULTS)
    tools = {names[match.id]: match.confidence for match in matches}
    skills = [
        skill
        for skill in find_entries("agentSkill", context)
        if not (skill_context and skill.contexts) or skill_context in skill.contexts
    ]
    answer: Answer = {name: [] for name in LISTS.values()}
    for kind in kinds - {"tool"}:
        usable = skills if kind == "agentSkill" else find_entries(kind, context)
        answer[LISTS[kind]] = _rank_entries(context, kind, usable, query, embedder, tools)
    if "tool" in kinds:
        answer["tools"] = [
            _tool_summary(name, skills) | {"confidence": tools[name]} for name in tools
        ]
        if embedder and query.vector is not None:
            record_discovery(context, embedder.identity, query.vector, list(tools))
    return answer


def details(
    context: CallContext, items: Sequence[str], types: Collection[str] | None = None
) -> Answer:
    """Describe tools (by public name) with their skills, and other things (by name or id)."""
    kinds = _requested_kinds(types)
    if not 0 < len(items) <= MAX_ITEMS or any(len(item) > MAX_ITEM_LENGTH for item in items):
        raise ToolError(f"Give 1 to {MAX_ITEMS} names of at most {MAX_ITEM_LENGTH} characters.")
    items = list(dict.fromkeys(items))
    found = (find_tool(context, item) for item in items if item.isprintable())
    tools = {tool.name: tool for tool in found if tool} if "tool" in kinds else {}
    skills = find_entries("agentSkill", context)
    answer: Answer = {name: [] for name in LISTS.values()}
    shown = as_shown_to_model(context, list(tools.values()))
    answer["tools"] = [_tool_details(context, tool, skills) for tool in shown]
    unknown = [item for item in items if item not in tools]
    for kind in kinds - {"tool"}:
        for entry in skills if kind == "agentSkill" else find_entries(kind, context):
            named = {entry.fields["name"], entry.fields.get("id")}.intersection(items)
            if named or (kind == "agentSkill" and any(map(entry.goes_with_tool, tools))):
                answer[LISTS[kind]].append({**entry.fields, **entry.details()})
                unknown = [item for item in unknown if item not in named]
    names = _findable_names(context) if unknown else ()
    answer["unknown"] = [
        {"name": item, "hint": _hint_for_unknown_name(item, names)} for item in unknown
    ]
    return answer


def connections_and_resources(context: CallContext) -> Answer:
    return {
        LISTS[kind]: [dict(entry.fields) for entry in find_entries(kind, context)]
        for kind in ("connection", "resource")
    }


def server_names(context: CallContext) -> list[str]:
    """Each `serverName` that has a tool for the caller, those with the most tools first."""
    counts = Counter(name.partition("_")[0] for name in _findable_names(context))
    return sorted(counts, key=lambda slug: (-counts[slug], slug))


def hint_for_unknown_tool(context: CallContext, given: str, public_name: str) -> str:
    names = _findable_names(context)
    if given in names:
        return f'The serverName of {given} is "{given.partition("_")[0]}".'
    return _did_you_mean(public_name.lower(), names)


def input_schema(context: CallContext, tool: Tool) -> dict[str, Any]:
    """The tool's own schema, with `PCID` for a caller who may pick a connection."""
    schema = tool.input_schema
    is_pinned = context.tool_set and context.tool_set.pin(tool.toolset_key)
    if context.selection or is_pinned or not (tool.server and tool.server.needs_connection):
        return schema
    properties = schema.get("properties")
    return schema | {
        "properties": (properties if isinstance(properties, dict) else {}) | {"PCID": PCID}
    }


def _findable_names(context: CallContext) -> Collection[str]:
    return tool_index(context.member.organization_id).findable(context).values()


def _requested_kinds(types: Collection[str] | None) -> set[str]:
    if any(each not in get_args(Kind) for each in types or ()):
        raise ToolError(f"types may hold: {', '.join(get_args(Kind))}.")
    return set(types or LISTS)


def _rank_entries(
    context: CallContext,
    kind: str,
    usable: Sequence[Entry],
    query: Query,
    embedder: Embedder | None,
    tools: Mapping[str, float],
) -> list[dict[str, Any]]:
    """Rank each entry by the better of its own text's match and that of its best tool."""
    if not usable:
        return []
    index = live_index(context.member.organization_id, kind)
    index.put(entry.document for entry in usable)
    matches = index.current(embedder).search(query, [e.document.id for e in usable], len(usable))
    own = {match.id: match.confidence for match in matches}
    # Worst first, so that a server is left with the confidence of its best tool.
    of_tie = {
        tie: tools[name] for name in reversed(list(tools)) for tie in tool_and_server_names(name)
    }
    ranked = []
    for entry in usable:
        by_text = own.get(entry.document.id, 0.0)
        by_tool = [of_tie[tie] for tie in entry.goes_with if tie in of_tie]
        if by_tool or by_text >= MIN_CONFIDENCE:
            ranked.append((max([by_text, *by_tool]), by_text, entry))
    ranked.sort(key=lambda each: each[:2], reverse=True)
    return [{**entry.fields, "confidence": best} for best, _, entry in ranked[:MAX_RESULTS]]


def _tool_summary(tool_name: str, skills: Sequence[Entry]) -> dict[str, Any]:
    return {
        "name": tool_name,
        "serverName": tool_name.partition("_")[0],
        "hasSkill": any(skill.goes_with_tool(tool_name) for skill in skills),
    }


def _tool_details(context: CallContext, tool: Tool, skills: Sequence[Entry]) -> dict[str, Any]:
    return _tool_summary(tool.name, skills) | {
        "description": tool.description,
        "inputSchema": input_schema(context, tool),
        **({"outputSchema": tool.output_schema} if tool.output_schema else {}),
        "annotations": annotations_of(context, tool),
        "needsApproval": tool.needs_approval,
    }


def _hint_for_unknown_name(item: str, names: Collection[str]) -> str:
    wanted = item.strip().strip("/").lower()
    if of_server := [name for name in names if name.partition("_")[0] == wanted]:
        examples = ", ".join(of_server[:MAX_HINTED_NAMES])
        return f"This is a server's name. Pass tools[].name instead, such as: {examples}."
    if item in names:
        return 'This is a tool, but types leaves out "tool".'
    return _did_you_mean(wanted, names)


def _did_you_mean(wanted: str, names: Collection[str]) -> str:
    near = [name for name in names if wanted in (name.lower(), name.partition("_")[2].lower())]
    if near := near or get_close_matches(wanted, names, n=3, cutoff=0.8):
        return f"Did you mean {' or '.join(near[:MAX_HINTED_NAMES])}?"
    return "Nothing that you may use has this name. Find names with capabilities_discover."
