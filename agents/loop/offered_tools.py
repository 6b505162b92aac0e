import json
import re
from collections.abc import Iterator, Sequence

from agents.llm.messages import CallResult, Message, ToolOffer, UserMessage
from tools.calls.context import CallContext
from tools.catalog import Tool, available_tools
from tools.discovery.provider import DETAILS, DISCOVER, discovery_tools
from tools.selection import DISCOVERY_THRESHOLD
from tools.skills.matching import LOAD_SKILL, describe_skills

# Past this many, the tools that were found or used longest ago must be found again.
MAX_FOUND_TOOLS = DISCOVERY_THRESHOLD

_ABOUT_DATA = re.compile(r"chart|graph|plot|diagram|sql|(\d\D+){2}\d", re.IGNORECASE)


def tools_to_offer(
    context: CallContext, history: Sequence[Message], *, for_router: bool
) -> list[ToolOffer]:
    """All available tools or, past the threshold, discovery and the tools found with it."""
    tools = available_tools(context)
    if not _has_data(tools, history):
        # They would lengthen every request by half.
        tools = [tool for tool in tools if tool.toolset_key != "service:data-analysis"]
    checked = {tool.name: tool for tool in tools if not tool.locked}
    if len(checked) > DISCOVERY_THRESHOLD and not for_router:
        locked = [tool for tool in tools if tool.locked]
        tools = [*locked, *discovery_tools().values(), *_discovered_tools(history, checked)]
    return [
        _as_offer(context, tool) for tool in tools if not (for_router and tool.name == LOAD_SKILL)
    ]


def _has_data(tools: list[Tool], history: Sequence[Message]) -> bool:
    """Whether there is anything to analyse. Once there is, there stays."""
    return any(tool.toolset_key == "service:datastore" for tool in tools) or any(
        isinstance(each, CallResult)
        or (isinstance(each, UserMessage) and (each.files or _ABOUT_DATA.search(each.text)))
        for each in history
    )


def _as_offer(context: CallContext, tool: Tool) -> ToolOffer:
    skills = f"\n\n{describe_skills(context)}" if tool.name == LOAD_SKILL else ""
    return ToolOffer(tool.name, tool.title, tool.description + skills, tool.offered_schema)


def _discovered_tools(history: Sequence[Message], checked: dict[str, Tool]) -> list[Tool]:
    latest = dict.fromkeys(name for name in _names_latest_first(history) if name in checked)
    # In a fixed order, so that a provider's prompt cache holds while the set stays the same.
    return [checked[name] for name in sorted(list(latest)[:MAX_FOUND_TOOLS])]


def _names_latest_first(history: Sequence[Message]) -> Iterator[str]:
    """The best of each discovery in a turn come before the second best of any."""
    lists: list[list[str]] = []
    for message in reversed(history):
        if isinstance(message, CallResult):
            lists.append(_names_in(message))
        else:
            ranked = sorted(each for names in lists for each in enumerate(names))
            yield from (name for _, name in ranked)
            lists = []


def _names_in(result: CallResult) -> list[str]:
    call = result.call
    if call.name == DETAILS and not result.is_error:
        items = call.arguments["items"]  # the call path also takes a list that came as text
        return json.loads(items) if isinstance(items, str) else items
    if call.name == DISCOVER and not result.is_error:
        try:
            return [tool["name"] for tool in json.loads(result.text)["tools"]]
        except ValueError:  # only the head of a very long result is kept
            return []
    return [call.name]
