"""The approval rule for where a call sends data: a URL that a model made up waits for a person.

Whoever makes up a URL can put into it what they have read. So a URL is used unasked only if it
stands whole in what people wrote, if a server returned it before a model wrote it or any part of it
as an argument, or if an admin allows its domain. All of this is read from the stored runs, turns
and calls.
"""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote_plus

import httpx2
from django.utils import timezone
from django.utils.text import Truncator

from connections.models import Server
from runs.models import Run, Surface, Turn
from runs.supervisor import RunSupervisor
from tools.calls.context import CallContext
from tools.catalog import PROVIDERS, Tool
from tools.embedded.allowed_domains import is_allowed_host
from tools.models import ToolCall

# By tool, the argument that says where it sends a request.
URL_ARGUMENTS = {"artifacts_write_artifact_from_url": "url"}
# Embedded tools that count as a server does, as they return nothing that a model can store.
SOURCE_TOOLS = ("web-search_search", "skills_load", "chat_ask")

NOT_GIVEN = (
    "This URL is not in a person’s message, the instructions, a workflow’s step or a server’s "
    "result. It may carry what was read here to {host}."
)
ECHOED = (
    "A model or script wrote this URL before it came back in a result. "
    "It may carry what was read here to {host}."
)
BUILT = (
    "This URL holds “{value}”, which a model or script had passed to a server. "
    "It may carry what was read here to {host}."
)
# A shorter argument, such as a page number, is in many URLs by chance.
SHORTEST_ARGUMENT = 4

# To the next space, quotation mark or Markdown link's target. An apostrophe may be part of a URL.
_URL = re.compile(
    r"""(?<=')https?://[^\s']+|https?://(?:(?!\]\()[^\s<>"`“”‘’«»、。，（）「」])+""",  # noqa: RUF001
    re.IGNORECASE,
)
_WORD = re.compile(r"\d+|[^\W\d_]+")
_ID_NAME = re.compile(r"(?:^|_)ids?$|I[dD]s?$")
_KEY = "\0"  # what `_values_in` gives as the field of a key
_OPENERS = {")": "(", "]": "[", "}": "{"}
_CLOSING_MARKS_TRIED = 8


def check_destination(context: CallContext, tool: Tool, record: ToolCall) -> str | None:
    """Why the call must wait, or None. An `ApprovalRule`."""
    if tool.name not in URL_ARGUMENTS:
        return None
    in_run = isinstance(context.supervisor, RunSupervisor)
    if not (in_run or record.parent_key):
        return None  # a direct call is its caller's own
    url = record.arguments[URL_ARGUMENTS[tool.name]].strip()
    host = _parse_host(url)
    if not host or is_allowed_host(context.member.organization_id, host):
        return None
    runs = _runs_so_far(RunSupervisor.of(context).run) if in_run else []
    jobs = [run.job for run in runs] or [record.job]
    by_people = _written_by_people(context, record, runs)
    given = find_urls(by_people)
    if url in given:
        return None

    servers = Server.objects.filter(organization=context.member.organization_id)
    slugs = set(servers.values_list("slug", flat=True))
    returned = _first_returned_times(slugs, runs, jobs, until_url=url)
    if url not in returned:
        return NOT_GIVEN.format(host=host)
    known_since = returned | dict.fromkeys(given, datetime.min.replace(tzinfo=UTC))
    for time, written in _written_by_models(runs, jobs, before=returned[url]):
        if _is_origin_of(url, written, time, known_since):
            return ECHOED.format(host=host)
    peoples_words = {word for _, text in _values_in(by_people) for word in _words(text)}
    for value, time in _arguments_in(url, slugs, jobs, before=returned[url]):
        if known_since.get(value, time) >= time and not peoples_words.issuperset(_words(value)):
            return BUILT.format(value=Truncator(value).chars(80), host=host)
    return None


def find_urls(value: Any) -> set[str]:
    """The URLs that stand whole in a JSON value, with and without the punctuation behind them."""
    urls = set()
    for text in _texts_in(value):
        if _URL.match(text) and "\n" not in text.strip():
            urls.add(text.strip())  # a field that holds only a URL, which may have a space
        for match in _URL.findall(text):
            for url in {match, match.replace("&amp;", "&")}:
                urls.update(_without_punctuation(url))
    return urls


def _without_punctuation(url: str) -> Iterator[str]:
    for _ in range(_CLOSING_MARKS_TRIED):
        yield url
        last = url[-1]
        is_unopened = last in _OPENERS and url.count(last) > url.count(_OPENERS[last])
        if not (is_unopened or last in ".,;:!?'*_|"):
            return
        url = url[:-1]


def _texts_in(value: Any) -> Iterator[str]:
    return (text for _, text in _values_in(value))


def _values_in(value: Any) -> Iterator[tuple[str, str]]:
    """Every key, string and number, with the name of its field. JSON in a string is opened."""
    waiting = [("", value)]
    while waiting:
        name, each = waiting.pop()
        match each:
            case dict():
                waiting += [*((_KEY, key) for key in each), *each.items()]
            case list():
                waiting += [(name, item) for item in each]
            case str() if each.lstrip().startswith(("{", "[", '"')):
                try:
                    waiting.append((name, json.loads(each)))
                except (ValueError, RecursionError):
                    yield name, each
            case str() | int() | float() if not isinstance(each, bool):
                yield name, str(each)


def _words(text: str) -> list[str]:
    return _WORD.findall(unquote_plus(unquote_plus(text)).casefold())


def _parse_host(url: str) -> str:
    """The host as the outbound client reads it. Empty for a URL that it would refuse."""
    try:
        parsed = httpx2.URL(url)
    except (httpx2.InvalidURL, ValueError):
        return ""
    return parsed.raw_host.decode() if parsed.scheme in ("http", "https") else ""


def _runs_so_far(run: Run) -> list[Run]:
    if run.conversation_id is None:
        return [run]
    runs = Run.objects.filter(conversation=run.conversation_id, position__lte=run.position)
    return list(runs.defer("output"))


def _written_by_people(context: CallContext, record: ToolCall, runs: Sequence[Run]) -> list[Any]:
    """The messages, instructions and steps that people wrote for these runs.

    A message to a delegated agent, or the inputs of a called workflow, is not among these.
    """
    if not runs:  # the script that a gateway caller sent
        script = ToolCall.objects.filter(job=record.job, key=record.key.partition("/")[0])
        return list(script.values_list("arguments", flat=True))
    versions = [via.version for via in context.via]
    versions += [str(run.version_id) for run in runs if run.version_id]
    return [
        *(run.input for run in runs if run.surface != Surface.EMAIL),
        *(text for provider in PROVIDERS.values() for text in provider.authored_content(versions)),
    ]


def _first_returned_times(
    slugs: set[str], runs: Sequence[Run], jobs: Sequence[str], until_url: str
) -> dict[str, datetime]:
    """When each URL first came in from outside, at least up to the first `until_url`."""
    returned: dict[str, datetime] = {}
    # A mail may quote the agent's own reply, so it counts as a server's result does.
    for run in runs:
        for url in find_urls(run.input) if run.surface == Surface.EMAIL else ():
            returned[url] = min(run.created_at, returned.get(url, run.created_at))
    answered = ToolCall.objects.filter(
        job__in=jobs, status__in=[ToolCall.Status.SUCCEEDED, ToolCall.Status.FAILED]
    )
    results = answered.order_by("finished_at").values_list("name", "finished_at", "wire_result")
    for name, time, result in results.iterator(chunk_size=20):
        if time and (name in SOURCE_TOOLS or name.partition("_")[0] in slugs):
            for url in find_urls(result):
                returned[url] = min(time, returned.get(url, time))
        if time and returned.get(until_url, time) < time:
            break
    return returned


def _written_by_models(
    runs: Sequence[Run], jobs: Sequence[str], before: datetime
) -> Iterator[tuple[datetime, Any]]:
    """Each turn, and the arguments of each call, which a script may have put together."""
    calls = ToolCall.objects.filter(job__in=jobs, created_at__lte=before)
    records = {
        (each.job, each.key): each
        for each in calls.only("job", "key", "arguments", "created_at", "finished_at")
    }
    yield from ((each.created_at, each.arguments) for each in records.values())
    by_id = {run.pk: run for run in runs}
    for turn in Turn.objects.filter(run__in=runs):
        # A turn has no time. It came just before its first call, or else ended its thread.
        run = by_id[turn.run_id]
        first_call = records.get((run.job, f"{turn.key}.0"))
        thread = records.get((run.job, turn.thread), run)
        time = first_call.created_at if first_call else thread.finished_at or timezone.now()
        if time <= before:
            yield time, turn.reply


def _arguments_in(
    url: str, slugs: set[str], jobs: Sequence[str], before: datetime
) -> Iterator[tuple[str, datetime]]:
    """The values that servers were passed and that `url` holds, each with the time of its call.

    An id that the same server had returned is the server's own, and is left out.
    """
    in_url = f" {' '.join(_words(url))} "
    calls = ToolCall.objects.filter(job__in=jobs)
    made = calls.filter(created_at__lte=before).values_list("name", "arguments", "created_at")
    for tool, arguments, time in made:
        slug = tool.partition("_")[0]
        earlier = calls.filter(name__startswith=f"{slug}_", finished_at__lt=time)
        results = earlier.values_list("wire_result", flat=True)
        for name, value in _values_in(arguments) if slug in slugs else ():
            words = " ".join(_words(value))
            if name == _KEY or len(words) < SHORTEST_ARGUMENT or f" {words} " not in in_url:
                continue
            if not (_ID_NAME.search(name) and any(value in _texts_in(each) for each in results)):
                yield value, time


def _is_origin_of(url: str, written: Any, time: datetime, known_since: dict[str, datetime]) -> bool:
    """Whether `written` holds `url`, or a new URL that a server may have extended into it."""
    plain = _normalize_url(url)
    if any(plain in unquote_plus(text).casefold() for text in _texts_in(written)):
        return True
    return any(
        all(known_since.get(form, time) >= time for form in _without_punctuation(each))
        for each in find_urls(written)
        if (start := _normalize_url(each)) and start in plain
    )


def _normalize_url(url: str) -> str:
    """The URL without what a server may change when it echoes one."""
    return unquote_plus(url.partition("://")[2]).casefold().rstrip("/")
