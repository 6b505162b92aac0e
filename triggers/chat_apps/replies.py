"""Turning a run's timeline into posts. The caller holds the thread."""

from collections.abc import Sequence

from django.utils import timezone

from approvals.models import Pause
from core.web.links import public_url
from runs.lifecycle import PUNCTUAL_WAIT
from runs.models import Run
from runs.sources import shown_sources
from runs.timeline import Error, Item, Paused, Text, Timeline, Warned, load_timelines, walk_calls
from tools.resources.knowledge.citations import name_source
from triggers.chat_apps.decisions import trusts_clicks_of
from triggers.chat_apps.models import ChatThread, Post, Reply
from triggers.chat_apps.posts import escape_markdown, queue_card, queue_text


def post_replies(thread: ChatThread) -> None:
    replies = list(thread.replies.select_related("run", "asker_member"))
    for reply, timeline in zip(replies, load_timelines(each.run for each in replies), strict=True):
        _post_new_items(reply, timeline)
        if timeline.is_finished:
            reply.delete()
        else:
            reply.seen = timeline.seen
            reply.save(update_fields=["seen", "posted"])


def _post_new_items(reply: Reply, timeline: Timeline) -> None:
    """Text goes out when the run pauses or ends: until then a retry may still take it back."""
    unposted: list[Item] = []
    for item in timeline.items:
        if item.number <= reply.posted:
            continue
        if isinstance(item, Paused):
            if paragraphs := _paragraphs(reply, unposted):
                queue_text(reply.thread, "\n\n".join(paragraphs))
            _post_pause(reply, item.pause)
            unposted, reply.posted = [], item.number
        else:
            unposted.append(item)
    until = timeline.waits_until
    # Once for each call, so that a loop's waits do not fill the thread.
    if (
        until
        and until - timezone.now() > PUNCTUAL_WAIT
        and reply.posted <= timeline.items[-1].number
    ):
        notice = (
            f"*A workflow waits until {until:%Y-%m-%d %H:%M} UTC. A new message here stops it.*"
        )
        queue_text(reply.thread, "\n\n".join([*_paragraphs(reply, unposted), notice]))
        reply.posted = timeline.seen
    if timeline.is_finished:
        paragraphs = _paragraphs(reply, unposted)
        if not paragraphs and timeline.status == Run.Status.SUCCEEDED:
            paragraphs = ["*The agent finished without a reply.*"]
        if paragraphs := paragraphs + _link_lines(reply, timeline):
            queue_text(reply.thread, "\n\n".join(paragraphs))


def _paragraphs(reply: Reply, items: Sequence[Item]) -> list[str]:
    paragraphs = []
    for item in items:
        if isinstance(item, Text) and item.text.strip():
            paragraphs.append(item.text)
        elif isinstance(item, Warned):
            paragraphs.append(f"*{escape_markdown(item.text)}*")
        elif isinstance(item, Error) and not (item.stopped and _has_later_run(reply.run)):
            # A dedicated bot's people are not the run-as member, whose errors these are.
            hidden = "The agent could not finish. Its owner can see why in Pinkfish."
            is_hidden = reply.thread.bot.trigger and not item.stopped
            paragraphs.append(f"*{hidden if is_hidden else escape_markdown(item.text)}*")
    return paragraphs


def _has_later_run(run: Run) -> bool:
    later = Run.objects.filter(conversation=run.conversation_id, position__gt=run.position)
    return run.conversation_id is not None and later.exists()


def _link_lines(reply: Reply, timeline: Timeline) -> list[str]:
    """The run's files and sources. Links open only for the run-as member, so others get words."""
    is_own = reply.asker_member == reply.run.run_as
    calls = list(walk_calls(timeline.items)) if is_own else []
    files = [
        f"[{escape_markdown(each.name)}]({public_url('artifacts:download', each.pk)})"
        for call in calls
        for each in call.artifacts
    ]
    cited: dict[str, str] = {}
    for passage in shown_sources(timeline):
        cited.setdefault(escape_markdown(name_source(passage)), passage["url"])
    sources = [f"[{name}]({url})" if is_own else name for name, url in cited.items()]
    lists = {"Files": files, "Sources": sources}
    return [f"{title}: {', '.join(links)}" for title, links in lists.items() if links]


def _post_pause(reply: Reply, pause: Pause) -> None:
    if not pause.is_pending:
        return
    thread, deciders = reply.thread, pause.deciders()
    trusted = [each for each in deciders if trusts_clicks_of(thread.bot, each)]
    asker_decides = reply.asker_member in trusted
    if pause.kind == Pause.Kind.CONNECTION:
        is_shown_here = thread.is_direct and asker_decides
    elif pause.kind == Pause.Kind.APPROVAL:
        others_may_click = trusted and not thread.is_direct
        is_shown_here = bool(asker_decides or others_may_click or pause.is_open_to_its_thread)
    else:
        is_shown_here = True
    kind = Post.Kind.PAUSE if is_shown_here else Post.Kind.PAUSE_NOTE
    queue_card(thread, kind, pause=pause, asker=reply.asker)
    if pause.kind != Pause.Kind.QUESTION and not (is_shown_here and asker_decides):
        for member in deciders:
            kind = Post.Kind.PAUSE if member in trusted else Post.Kind.PAUSE_LINK
            queue_card(thread, kind, pause=pause, recipient=member)
