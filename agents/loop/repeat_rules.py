"""The approval rules against making a change twice, where a model cannot know of the first time."""

import json
from collections.abc import Callable, Sequence

from django.db.models import QuerySet
from django.utils.text import Truncator, get_text_list

from core.db.fields import storable
from runs.replaced import changes_made
from runs.supervisor import RunSupervisor
from tools.calls.context import CallContext
from tools.catalog import Tool
from tools.models import ToolCall

# Of one tool. Those before were followed by so many others that they are no news.
LATEST_CALLS = 200
CHANGES_NAMED = 5


def check_replaced_write(context: CallContext, tool: Tool, record: ToolCall) -> str | None:
    """An `ApprovalRule`: a write waits if a replaced attempt has made one with the same tool.

    That holds for all of the new attempt, and for later messages until one has made the write.
    """
    if not (tool.writes and isinstance(context.supervisor, RunSupervisor)):
        return None
    run = context.supervisor.run
    if not (run.conversation and run.conversation.has_replaced_runs):
        return None
    others = run.conversation.runs.exclude(pk=run.pk).only("replaced_at", "conversation")
    is_replaced = {each.job: each.replaced_at is not None for each in others}
    earlier = changes_made(list(is_replaced), record.name)
    made = _open_repeats(record, earlier, lambda each: is_replaced[each.job])
    if not made:
        return None
    same = [each for each in made if each.arguments == record.arguments]
    shown = (same or made)[-1]
    verb = "may already have" if shown.status == ToolCall.Status.UNKNOWN else "has already"
    times = f" {len(made)} times, once" if len(made) > 1 else ""
    arguments = Truncator(storable(json.dumps(shown.arguments, ensure_ascii=False))).chars(300)
    return (
        f"An earlier attempt at this request {verb} done this{times} with "
        f"{'the same arguments' if same else arguments}. That was not undone."
    )


def check_unfinished_work(context: CallContext, tool: Tool, record: ToolCall) -> str | None:
    """An `ApprovalRule`: an agent's workflow, agent or script waits if one broke off midway.

    Outside a chat nobody may be near to ask, so only a call with the same arguments counts there.
    """
    if not (tool.resumable and isinstance(context.supervisor, RunSupervisor)) or record.started_at:
        return None
    if not (context.via and context.via[-1].key.startswith("agent:")):
        return None  # a workflow's step goes on from where it failed
    run = context.supervisor.run
    jobs = [run.job]
    if run.conversation and run.position > 1:
        jobs = [each.job for each in run.conversation.runs.current().only("conversation")]
    earlier = ToolCall.objects.filter(job__in=jobs, name=record.name, started_at__isnull=False)
    titles: dict[str, None] = {}
    for broken in _open_repeats(record, earlier, lambda each: each.is_error):
        if context.chat or broken.arguments == record.arguments:
            within = changes_made([broken.job]).filter(key__startswith=f"{broken.key}/")
            titles |= dict.fromkeys(within.values_list("title", flat=True).distinct())
    if not titles:
        return None
    return (
        f"An earlier call of “{tool.title}” broke off after it had made changes with "
        f"{_listed(sorted(titles))}. This call begins anew, and may make them again."
    )


def _open_repeats(
    record: ToolCall, earlier: QuerySet[ToolCall], counts: Callable[[ToolCall], bool]
) -> list[ToolCall]:
    """Those of `earlier` that count, and that `record` may repeat unawares. The oldest is first.

    Any other call after one of them was approved with that one in view, which settles it. Only
    the very same arguments still ask, until they too have been approved.
    """
    latest = earlier.only("job", "key", "status", "arguments").order_by("-created_at")
    found: list[ToolCall] = []
    for call in reversed(list(latest[:LATEST_CALLS])):
        if counts(call):
            found.append(call)
        else:
            found = [each for each in found if each.arguments == record.arguments != call.arguments]
    return found


def _listed(titles: Sequence[str]) -> str:
    named = [f"“{title}”" for title in titles[:CHANGES_NAMED]]
    return get_text_list([*named, "others"] if titles[CHANGES_NAMED:] else [*named], "and")
