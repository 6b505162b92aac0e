"""Following a conversation. News costs two small queries, however long the chat is."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from accounts.models.people import MemberQuerySet
from accounts.sockets import AccessLost
from core.db.prepared import prepared
from runs.display.blocks import Patch
from runs.display.feed import Feed, LiveRun
from runs.display.layouts import lay_out_chat
from runs.models import Conversation, Run
from runs.timeline import LiveText, update_timelines

RUNS_AT_ONCE = 30


@prepared
def _runs_from(conversation: Conversation, position: int) -> QuerySet[Run]:
    later = Run.objects.current().filter(conversation=conversation.pk, position__gte=position)
    return later.order_by("position")[:RUNS_AT_ONCE]


class ConversationFeed(Feed):
    """Sends each run from position `start` whole, then its changes, and forgets it once it ends."""

    def __init__(self, viewers: MemberQuerySet, conversation_id: Any, start: int) -> None:
        own = Conversation.objects.filter(pk=conversation_id, member__in=viewers).order_by()
        conversation = own.select_related("member__user").first()
        if conversation is None:
            raise AccessLost
        self.group = conversation.scope
        self._conversation = conversation
        # One query tells both that the viewer still has it, and whether it has a new message.
        self._last_message = prepared(lambda: own.only("updated_at"))
        self._known: datetime | None = None
        self._next = start
        self._live: list[LiveRun] = []

    def next_message(self, pieces: Sequence[LiveText] = ()) -> dict[str, Any]:
        last_message = next((row.updated_at for row in self._last_message()), None)
        if last_message is None:
            raise AccessLost
        if last_message != self._known and self._follow_new_runs():
            self._known = last_message
        update_timelines([each.timeline for each in self._live])
        for each in self._live:
            each.timeline.add_live(pieces)
        viewer = self._conversation.member
        patches = [patch for each in self._live for patch in each.patches(viewer)]
        self._live = [each for each in self._live if not each.timeline.is_finished]
        return self._message(patches)

    def live_message(self, pieces: Sequence[LiveText]) -> dict[str, Any] | None:
        # Runs go one at a time, so only the first can be writing.
        if not self._live or any(each.run != str(self._live[0].timeline.run.pk) for each in pieces):
            return None
        patches = self._live[0].live_patches(pieces)
        return None if patches is None else self._message(patches)

    def _message(self, patches: list[Patch]) -> dict[str, Any]:
        return {
            "patches": patches,
            "busy": bool(self._live),
            "start": self._live[0].timeline.run.position if self._live else self._next,
        }

    def _follow_new_runs(self) -> bool:
        """Follow one batch of new runs. Returns whether no more are left."""
        runs = _runs_from(self._conversation, self._next)
        self._live += [LiveRun(run, lay_out_chat) for run in runs]
        self._next = runs[-1].position + 1 if runs else self._next
        return len(runs) < RUNS_AT_ONCE

    def watched_jobs(self) -> list[str]:
        return [each.timeline.run.job for each in self._live]
