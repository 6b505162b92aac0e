"""The tools that are put on offer for a message before any model has searched."""

from collections.abc import Sequence
from itertools import islice

from tools.calls.context import CallContext
from tools.discovery.capabilities import MIN_CONFIDENCE
from tools.discovery.learning import record_discovery
from tools.discovery.mentions import Mention
from tools.discovery.ranking.documents import MAX_TEXT_LENGTH
from tools.discovery.ranking.index import make_query
from tools.discovery.retrieval_model import embedder_loader
from tools.discovery.tool_index import tool_index
from tools.selection import DISCOVERY_THRESHOLD


def best_matches(
    context: CallContext,
    message: str,
    mentions: Sequence[Mention],
    count: int,
    *,
    only_likely: bool = False,
    fill: bool = False,
) -> tuple[list[str], list[str]]:
    """The public names of the tools that `mentions` name, and of the `count` best for `message`.

    Of a large server that is named, the best stand for it. With `fill`, any tools make up the
    number. It embeds the message, so call it in a thread.
    """
    embedder = embedder_loader().current()
    query = make_query(_request_in(message), embedder)
    live = tool_index(context.member.organization_id)
    names, index = live.findable(context), live.current(embedder)
    named = dict.fromkeys(each.tool for each in mentions if each.tool)
    whole = dict.fromkeys(each.prefix for each in mentions if each.prefix and not each.tool)
    room = max((DISCOVERY_THRESHOLD - len(named)) // max(len(whole), 1), 1)
    for slug in whole:
        own = {id_: name for id_, name in names.items() if name.startswith(f"{slug}_")}
        best = [own[match.id] for match in index.search(query, own, room)]
        named |= dict.fromkeys(islice(dict.fromkeys([*best, *own.values()]), room))
    matched = [
        names[match.id]
        for match in index.search(query, names, count)
        if match.confidence >= MIN_CONFIDENCE or not only_likely
    ]
    if embedder and query.vector is not None and matched and not context.on_samples:
        record_discovery(context, embedder.identity, query.vector, matched)
    if fill:
        matched = list(dict.fromkeys([*matched, *islice(names.values(), count)]))[:count]
    return list(named), matched


def _request_in(message: str) -> str:
    """Of a long message its two ends, where people say what to do with what they pasted."""
    half = MAX_TEXT_LENGTH // 2
    return (
        message if len(message) <= MAX_TEXT_LENGTH else f"{message[: half - 1]} {message[-half:]}"
    )
