"""Which tools a model is shown in a turn."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agents.llm.messages import CallResult, Message, Reply, ToolOffer, UserMessage, is_request
from agents.no_model.router import MAX_OPTIONS
from tools.calls.context import CallContext
from tools.catalog import PROVIDERS, Tool, available_tools, find_tool, is_selected
from tools.consent.records import as_shown_to_model
from tools.discovery.mentions import find_mentions
from tools.discovery.provider import DETAILS, DISCOVER, discovery_tools
from tools.selection import DISCOVERY_THRESHOLD
from tools.servers.provider import tools_by_name
from tools.skills.matching import LOAD_SKILL, describe_skills

# Past this many, the tools that were found or used longest ago must be found again.
MAX_FOUND_TOOLS = DISCOVERY_THRESHOLD
# How many are offered for a message unasked. More would cost tokens, and confuse a small model.
BEST_MATCHES = 8

_ANALYSIS = "service:data-analysis"
_ABOUT_DATA = re.compile(r"@data-|chart|graph|plot|diagram|sql|(\d\D+){2}\d", re.IGNORECASE)


@dataclass(frozen=True)
class Matches:
    """The tools for one message. Its first reply keeps them, so they are looked for only once."""

    named: Sequence[str] = ()
    matched: Sequence[str] = ()


def find_matches(context: CallContext, history: Sequence[Message], *, for_router: bool) -> Matches:
    """For the message that ends `history`. It embeds that, so call it in a thread."""
    # Imported here, which keeps NumPy out of start-up.
    from tools.discovery.best_matches import best_matches

    text = history[-1].text
    mentions = find_mentions(context, text)
    if for_router:
        return Matches(*best_matches(context, text, mentions, MAX_OPTIONS, fill=True))
    # After "thanks" or "again" the tools stay as they are, and so does a provider's prompt cache.
    is_later = len(history) > 1
    return Matches(*best_matches(context, text, mentions, BEST_MATCHES, only_likely=is_later))


def tools_to_offer(
    context: CallContext,
    history: Sequence[Message],
    matches: Matches | None = None,
    *,
    for_router: bool,
) -> list[ToolOffer] | None:
    """All available tools or, past the threshold, discovery and the tools found so far.

    None if `history` ends with a message whose `matches` are needed first.
    """
    is_unmatched = matches is None and bool(history) and is_request(history[-1])
    if context.is_coworker and is_unmatched:
        return None
    tools = at_hand = _service_tools(context) if context.is_coworker else available_tools(context)
    if not _has_data(tools, history):
        # They would lengthen every request by half.
        tools = [tool for tool in tools if tool.toolset_key != _ANALYSIS]
    is_many = sum(not tool.locked for tool in tools) > DISCOVERY_THRESHOLD
    if context.is_coworker or (is_many and not for_router):
        if is_unmatched:
            return None
        if matches:
            history = [*history, Reply("", named=matches.named, matched=matches.matched)]
        if for_router:
            first = _first_reply(history)
            tools = _look_up(context, first.named or first.matched, at_hand)
        else:
            locked = [tool for tool in tools if tool.locked]
            found = as_shown_to_model(context, _found_tools(context, history, at_hand))
            tools = [*locked, *discovery_tools().values(), *found]
            # They join with the first result. Last, they spoil the least of a prompt cache.
            tools.sort(key=lambda tool: tool.toolset_key == _ANALYSIS)
    return [
        _as_offer(context, tool) for tool in tools if not (for_router and tool.name == LOAD_SKILL)
    ]


def _service_tools(context: CallContext) -> list[Tool]:
    toolsets = PROVIDERS["service"].toolsets(context.member, None)
    return [tool for each in toolsets for tool in each.tools if is_selected(context, tool)]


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


def _latest_request(history: Sequence[Message]) -> int:
    return max((at for at, said in enumerate(history) if is_request(said)), default=0)


def _first_reply(history: Sequence[Message]) -> Reply:
    replies = (said for said in history[_latest_request(history) :] if isinstance(said, Reply))
    return next(replies, Reply(""))


def _found_tools(
    context: CallContext, history: Sequence[Message], at_hand: list[Tool]
) -> list[Tool]:
    """Those named, then found or matched for this message, then used, then matched earlier."""
    start, first = _latest_request(history), _first_reply(history)
    earlier = [said for said in reversed(history[:start]) if isinstance(said, Reply)]
    names = list(
        dict.fromkeys(
            [
                *first.named,
                *_names_latest_first(history[start:]),
                *first.matched[:BEST_MATCHES],
                *(call.name for said in earlier for call in said.calls),
                *_names_latest_first(history[:start]),
                *(name for said in earlier for name in (*said.named, *said.matched[:BEST_MATCHES])),
            ]
        )
    )
    # A large server that was named leaves room for what a search finds.
    room = max(MAX_FOUND_TOOLS, len(first.named) + BEST_MATCHES)
    latest = [tool for tool in _look_up(context, names, at_hand) if not tool.locked][:room]
    # In a fixed order, so that a provider's prompt cache holds while the set stays the same.
    return sorted(latest, key=lambda tool: tool.name)


def _look_up(context: CallContext, names: Sequence[str], at_hand: list[Tool]) -> list[Tool]:
    """The tools of these names, in their order. Coworker has only its services `at_hand`."""
    known: dict[str, Tool | None] = {tool.name: tool for tool in at_hand}
    if context.is_coworker:
        # Some will be gone, or made up by a model.
        others = [e for e in names if e not in known and e.isprintable()][: 2 * MAX_FOUND_TOOLS]
        nested = [name for name in others if name.startswith(("agent_", "workflow_"))]
        known |= {tool.name: tool for tool in tools_by_name(context.member, others)}
        known |= {name: find_tool(context, name) for name in nested}
    return [tool for name in names if (tool := known.get(name))]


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
