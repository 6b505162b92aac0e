"""What an open page is sent as its runs go on."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from accounts.models import Member
from accounts.models.people import MemberQuerySet
from accounts.sockets import AccessLost
from runs.display.blocks import Block, Patch, Patcher
from runs.display.layouts import block_id, lay_out_steps
from runs.models import Run
from runs.timeline import Timeline, update_timelines


class LiveRun:
    def __init__(self, run: Run, layout: Callable[[Timeline, Member], Block]) -> None:
        self.timeline = Timeline(run)
        self._layout = layout
        self._patcher = Patcher()
        self._sent = (-1, -1)

    def patches(self, viewer: Member, *, lay_out: bool = False) -> list[Patch]:
        """While text streams, nothing else of the run is looked at."""
        timeline = self.timeline
        (revision, seen), self._sent = self._sent, (timeline.revision, timeline.seen)
        patches = []
        if lay_out or revision != timeline.revision:
            self._patcher.end_stream()
            patches += self._patcher.changes(self._layout(timeline, viewer))
        if timeline.writing and seen != timeline.seen and timeline.run.run_as_id == viewer.pk:
            text = timeline.writing
            patches.append(self._patcher.stream(block_id(timeline, text), text.text))
        return patches


class Feed(ABC):
    """`viewers` holds the page's member for as long as they are active and signed in."""

    group: str

    @abstractmethod
    def next_message(self) -> dict[str, Any]:
        """The next message for the page, with its `patches`. Raises `AccessLost`."""

    @abstractmethod
    def watched_jobs(self) -> list[str]:
        """The jobs whose cards the page shows."""


class RunFeed(Feed):
    def __init__(self, viewers: MemberQuerySet, run_id: Any) -> None:
        self._viewers, self._run_id = viewers, run_id
        self._viewer, run = self._look_up()
        self._live = LiveRun(run, lay_out_steps)
        self.group = run.scope

    def _look_up(self) -> tuple[Member, Run]:
        viewer = self._viewers.first()
        runs = Run.objects.visible_to(viewer) if viewer else Run.objects.none()
        run = runs.filter(pk=self._run_id).select_related("run_as__user", "version").first()
        if viewer is None or run is None:
            raise AccessLost
        return viewer, run

    def next_message(self) -> dict[str, Any]:
        timeline = self._live.timeline
        # Events first, so that the row is at least as new as they are.
        update_timelines([timeline])
        before = timeline.run
        self._viewer, timeline.run = self._look_up()
        has_counted = before.output_tokens != timeline.run.output_tokens
        patches = self._live.patches(self._viewer, lay_out=has_counted)
        return {"patches": patches, "over": timeline.is_finished}

    def watched_jobs(self) -> list[str]:
        run = self._live.timeline.run
        return [run.job] if run.run_as_id == self._viewer.pk else []
