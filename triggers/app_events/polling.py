"""New items from a read-only tool."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from accounts.change_impact import WorkingAccess, register_access_source
from accounts.models import Organization
from connections.bulk_resolver import BulkResolver
from connections.resolver import Unavailable, Use, resolve
from core.db.fields import storable
from core.errors import Overloaded, Refused
from core.json_values import digest
from core.leases import Lease
from core.stages import run_blocking
from tools.calls.call_path import call_tool
from tools.calls.records import cancel_calls
from tools.catalog import Tool
from triggers.app_events.events import Event, fire_event, passes_filter
from triggers.app_events.models import Poll
from triggers.app_events.paging import has_more, next_page_arguments, page_size
from triggers.app_events.polled_tool import (
    MAX_ITEMS,
    call_context,
    choose_connection,
    items_by_key,
    require_pollable_tool,
    require_server,
)
from triggers.firing.start import record_refusal
from triggers.lifecycle.state import (
    TriggerNotActive,
    clear_failure,
    lock_trigger,
    notify_creator,
    report_failure,
    stop_if_access_lost,
    stop_trigger,
)
from triggers.models import Trigger

MAX_RUNS_A_POLL = 20
MAX_PAGES = 20
MAX_KEYS_KEPT = 10_000
MAX_PROBLEM_CHARACTERS = 500
# The next poll comes this soon while new items are left over.
CATCH_UP_DELAY = timedelta(minutes=1)

MAY_HAVE_MISSED = (
    "Every item of the last check was new, and Pinkfish could not read further pages, so it may "
    "have missed some. Check more often, or ask the tool for more items."
)

SOURCE_SETTINGS = ("tool", "arguments", "connection", "items", "item_key")


def sync_poll(trigger: Trigger) -> None:
    """Create, reset or delete the trigger's `Poll` to match its state and settings.

    After a pause or a change of source, the next answer is recorded and starts no run.
    """
    source = digest(str(trigger.owner_id), [trigger.settings[name] for name in SOURCE_SETTINGS])
    polls = Poll.objects.filter(trigger=trigger)
    polls.exclude(source=source).delete()
    if trigger.state in (Trigger.State.OFF, Trigger.State.STOPPED):
        polls.delete()
        return
    if trigger.versions and not polls.exists():
        # If there is none to pick, the kind's check switches the trigger off.
        with suppress(Refused):
            picked = choose_connection(trigger)
            Poll.objects.create(
                trigger=trigger, source=source, connection_id=picked.pk if picked else None
            )
    if trigger.is_on:
        polls.update(due_at=timezone.now())
    else:
        polls.update(due_at=None, seen=None)


def poll_if_due(trigger_id: str) -> None:
    """Call the tool and start a run for each new item. Of several processes, only one does."""
    due = Poll.objects.filter(trigger__pk=trigger_id, due_at__lte=timezone.now())
    poll = due.select_related("trigger__owner__user").defer("seen").first()
    if not poll or not Lease(Poll, timedelta(minutes=poll.trigger.settings["minutes"])).claim(due):
        return
    with suppress(TriggerNotActive):
        stop_if_access_lost(poll.trigger)
        if not poll.trigger.is_on:
            return
        try:
            items, may_have_missed = _read_pages(poll)
        except Refused as refusal:
            _report_failure(poll, storable(str(refusal))[:MAX_PROBLEM_CHARACTERS])
        else:
            _fire_new_items(poll, items, may_have_missed)


def _connection_id(poll: Poll) -> str | None:
    return str(poll.connection_id) if poll.connection_id else None


def _read_pages(poll: Poll) -> tuple[dict[str, Any], bool]:
    """The items up to the first page that has a known one, and whether new ones may be left."""
    settings, items = poll.trigger.settings, dict[str, Any]()
    tool = require_pollable_tool(poll.trigger.creator, settings["tool"])
    known, arguments = set(poll.seen or ()), settings["arguments"]
    size, result = page_size(tool.input_schema, arguments), None
    for number in range(MAX_PAGES):
        try:
            result = _call_polled_tool(poll, tool, arguments)
        except Refused:
            # A page that was promised is asked for again next time. Any other may not exist.
            if not number or (has_more(result) and poll.seen is not None):
                raise
            break
        page = items_by_key(result, settings)
        keys = list(page)
        if last_known := next((key for key in reversed(keys) if key in known), None):
            # On a later page, what follows the last known item is older than the first poll.
            kept = keys[: keys.index(last_known) + 1] if number else keys
            return items | {key: page[key] for key in kept}, False
        if page and page.keys() <= items.keys():
            break  # the tool gives the same page again
        items |= page
        more = has_more(result)
        if more is False or (more is None and len(page) < (size or 1)):
            return items, False
        following = next_page_arguments(tool.input_schema, arguments, result, len(page))
        if following is None:
            # With no size to go by, a page as long as the last may be all that the tool gives.
            return items, bool(more or size or (known and len(page) >= max(poll.item_count, 2)))
        if len(items) >= MAX_ITEMS:
            break
        arguments, size = following, size or len(page)
    return items, True


def _call_polled_tool(poll: Poll, tool: Tool, arguments: dict[str, Any]) -> Any:
    context = call_context(poll.trigger, tool, _connection_id(poll))
    record = run_blocking(call_tool(context, tool.name, arguments))
    if not record.is_finished:
        reason = "A poll cannot wait for approval."
        cancel_calls(context.job, reason)
        raise Refused(reason)
    if record.is_error:
        raise Refused(record.summary or "The tool failed.")
    return record.result.value


def _lock_and_reload(poll: Poll) -> Poll | None:
    """Lock the trigger and read the poll again. None if it was paused or changed meanwhile."""
    lock_trigger(poll.trigger)
    return Poll.objects.filter(pk=poll.pk).exclude(due_at=None).first()


@transaction.atomic
def _fire_new_items(asked: Poll, items: dict[str, Any], may_have_missed: bool) -> None:
    if (poll := _lock_and_reload(asked)) is None:
        return
    trigger, now = asked.trigger, timezone.now()
    known = set(items if poll.seen is None else poll.seen)
    clear_failure(trigger, Trigger.Failure.POLL)
    if may_have_missed and poll.seen is not None:
        record_refusal(trigger, MAY_HAVE_MISSED, delivery=digest(list(items)))
        notify_creator(trigger, MAY_HAVE_MISSED)
    changes: dict[str, Any] = {"checked_at": now, "item_count": len(items), "problem": ""}
    events: list[Event] = []
    # From the end, so that what is left over comes before every known item and is found again.
    for key in [each for each in reversed(items) if each not in known]:
        if len(events) == MAX_RUNS_A_POLL:
            changes["due_at"] = now + CATCH_UP_DELAY
            break
        known.add(key)
        if passes_filter(trigger, event := Event("new item", items[key], digest(poll.source, key))):
            events.insert(0, event)
    for event in events:
        try:
            fire_event(trigger, event)
        except Overloaded:
            # All are new to the next poll. Those that have their run get no second one.
            known = set(poll.seen or ())
            changes["due_at"] = now + CATCH_UP_DELAY
            break
        except Refused:
            pass  # Its creator has been told why.
    absent = [key for key in poll.seen or () if key not in items]
    seen = [*absent, *(key for key in items if key in known)][-MAX_KEYS_KEPT:]
    Poll.objects.filter(pk=poll.pk).update(seen=seen, **changes)


@transaction.atomic
def _report_failure(asked: Poll, problem: str) -> None:
    if (poll := _lock_and_reload(asked)) is None:
        return
    trigger = asked.trigger
    if lost := _describe_lost_access(poll):
        return stop_trigger(trigger, lost)
    Poll.objects.filter(pk=poll.pk).update(checked_at=timezone.now(), problem=problem)
    # Others read the history, and what a tool says belongs to the account that asked.
    if not poll.problem:
        record_refusal(trigger, "Looking for new items failed. Its creator can see why.")
    else:
        report_failure(
            trigger, Trigger.Failure.POLL, "Looking for new items keeps failing. Its page says why."
        )


def _describe_lost_access(poll: Poll) -> str:
    creator = poll.trigger.creator
    try:
        server = require_server(creator, poll.trigger.settings["tool"])
    except Refused:
        return "Its creator no longer has access to the server that it polls."
    if isinstance(resolve(creator, server, pick=_connection_id(poll)), Unavailable):
        return "Its creator no longer has access to the connection that it polls with."
    return ""


@register_access_source
def working_polls(organization: Organization) -> Iterator[WorkingAccess]:
    due = Poll.objects.filter(trigger__organization=organization).exclude(due_at=None)
    if not (polls := list(due.select_related("trigger"))):
        return
    forecast = BulkResolver(organization)
    servers = {server.slug: server for server in forecast.servers.values()}
    for poll in polls:
        if server := servers.get(poll.trigger.settings["tool"].partition("_")[0]):
            answers = forecast.resolutions(server, _connection_id(poll), "")
            served = {each for each, answer in answers.items() if isinstance(answer, Use)}
            yield WorkingAccess(poll.trigger, served & {poll.trigger.owner_id}, "poll")
