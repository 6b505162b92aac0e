"""What an open page is sent as its runs go on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from accounts.models import Member
from accounts.models.people import MemberQuerySet
from accounts.sockets import AccessLost
from runs.display.blocks import Block, Patch, Patcher
from runs.display.layouts import block_id, lay_out_steps
from runs.models import Run
from runs.timeline import LiveText, Timeline, update_timelines


class LiveRun:
    def __init__(self, run: Run, layout: Callable[[Timeline, Member], Block]) -> None:
        self.timeline = Timeline(run)
        self._layout = layout
        self._patcher = Patcher()
        # What the page has: the revision, and the length of the text that is streaming.
        self._revision = self._streamed = -1

    def patches(self, viewer: Member, *, lay_out: bool = False) -> list[Patch]:
        """While text streams, nothing else of the run is looked at."""
        timeline, patches = self.timeline, []
        if lay_out or self._revision != timeline.revision:
            self._revision, self._streamed = timeline.revision, -1
            self._patcher.end_stream()
            patches += self._patcher.changes(self._layout(timeline, viewer))
        return patches + (self._text_patches() if timeline.run.run_as_id == viewer.pk else [])

    def live_patches(self, pieces: Sequence[LiveText]) -> list[Patch] | None:
        """For the run-as member, with no query. None if that takes more than adding text."""
        if self.timeline.add_live(pieces) and self._revision == self.timeline.revision:
            return self._text_patches()
        return None

    def _text_patches(self) -> list[Patch]:
        text = self.timeline.writing
        if text is None or len(text.text) == self._streamed:
            return []
        self._streamed = len(text.text)
        return [self._patcher.stream(block_id(self.timeline, text), text.text)]


class Feed(ABC):
    """`viewers` holds the page's member for as long as they are active and signed in."""

    group: str

    @abstractmethod
    def next_message(self, pieces: Sequence[LiveText] = ()) -> dict[str, Any]:
        """The next message for the page, with its `patches`. Raises `AccessLost`."""

    @abstractmethod
    def live_message(self, pieces: Sequence[LiveText]) -> dict[str, Any] | None:
        """The same for streamed text alone, with no query. None if it takes `next_message`."""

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

    def next_message(self, pieces: Sequence[LiveText] = ()) -> dict[str, Any]:
        timeline = self._live.timeline
        # Events first, so that the row is at least as new as they are.
        update_timelines([timeline])
        timeline.add_live(pieces)
        before = timeline.run
        self._viewer, timeline.run = self._look_up()
        has_counted = any(
            getattr(before, name) != getattr(timeline.run, name)
            for name in ("output_tokens", "cost_usd")
        )
        patches = self._live.patches(self._viewer, lay_out=has_counted)
        return {"patches": patches, "over": timeline.is_finished}

    def live_message(self, pieces: Sequence[LiveText]) -> dict[str, Any] | None:
        timeline = self._live.timeline
        if timeline.run.run_as_id == self._viewer.pk:
            patches = self._live.live_patches(pieces)
        else:
            patches = [] if timeline.add_live(pieces) else None
        return None if patches is None else {"patches": patches, "over": timeline.is_finished}

    def watched_jobs(self) -> list[str]:
        run = self._live.timeline.run
        return [run.job] if run.run_as_id == self._viewer.pk else []
