"""What a surface tells the call path: who calls, with which tools, and in which job."""

from collections.abc import Callable, Coroutine, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from django.db import transaction

from accounts.models import Member
from approvals.models import Pause
from connections.client.exchange import NO_LISTENER
from connections.models import Connection
from core.errors import ControlFlow, OperationFailed
from core.stages import to_the_end
from tools.calls.results import Result
from tools.models import Approval, ToolCall
from tools.selection import Selection

T = TypeVar("T")


class WaitingForPerson(ControlFlow):
    """The work waits for a person. It goes on when it is called again with the same key."""


class ToolError(OperationFailed):
    """A tool failed in a way that its caller should read."""


class Supervisor:
    """The hooks by which a job, such as a run, controls its calls. The defaults do nothing."""

    # If false, a call's status is stored by one statement, without `writing` or `call_changed`.
    follows_calls = True
    # Who asked for the job, as an address or a label, if it may be another than its member.
    started_by = ""
    # Whether a person sees the job's cards while it is running, and not only once it waits.
    is_watched = False
    # Otherwise, who hears of a server's progress and answers its questions.
    listener = NO_LISTENER

    def note_waiting(self, since: float) -> None:
        """From this `time.monotonic()` until now, a call has been open but waited for a person."""

    def check(self) -> None:
        """Raise `JobInterrupted` if the job must stop. Called often, so it makes no query."""

    async def protect(self, work: Coroutine[Any, Any, T]) -> T:
        """Finish `work`, which may be a write, even if the caller is cancelled meanwhile."""
        return await to_the_end(work)

    def writing(self) -> AbstractContextManager[object]:
        """The transaction for a write, which fails if the job has passed to another worker."""
        return transaction.atomic()

    def pick(self, server_id: str) -> str | None:
        """The connection that a person explicitly chose for a server."""
        return None

    def recorded_pick(self, server_id: str) -> str | None:
        """The connection that was settled in advance, for calls to the server that have no pin."""
        return None

    def accepted_versions(self) -> Mapping[str, str] | None:
        """By key, the only versions that the job may use. None for the current ones."""
        return None

    def earlier_jobs(self) -> list[str]:
        """The latest jobs before this one in its scope, whose calls' results it may use."""
        return []

    def call_changed(self, record: ToolCall) -> None:
        """Called within `writing` whenever a call's status was stored."""

    def paused(self, pause: Pause) -> None:
        """Called within `writing` when a call begins to wait for a person."""


@dataclass(frozen=True)
class Via:
    """An agent or workflow that a call is made from."""

    key: str
    version: str


@dataclass(frozen=True)
class Ask:
    """A builder's demand for approval of one call. It adds to what the tool itself demands."""

    approval: str = Approval.NONE
    approvers: tuple[str, ...] = ()  # addresses of members; naming any makes the call ask
    author_id: object = None  # of the member who named them


@dataclass(frozen=True)
class CallContext:
    member: Member  # the run-as identity
    surface: str
    job: str  # opaque: groups call records and pauses
    scope: str  # opaque: where artifacts live
    selection: Selection | None = None  # None: all that the member can reach
    via: tuple[Via, ...] = ()  # outermost first
    participant: str = ""  # who is talking, where many people run as one member
    chat: str = ""  # opaque: the chat for which a person may allow a tool, if this is one
    token_name: str = ""  # of the gateway token that the caller presented
    token_scope: str = ""
    # Outside a run: the tool set that the call came through, beyond which it reaches nothing.
    tool_set: Selection | None = None
    attended: bool = False  # someone is there to answer a question or to connect
    summarize: bool = True  # large and binary results are kept as artifacts
    # In a test: given the context, the tool and the record, a result in place of the call, or None.
    stand_in: Callable[["CallContext", Any, ToolCall], Result | None] | None = None
    # `stand_in` answers every call that would reach beyond the job. So nobody is asked, nothing
    # is waited for, and nothing is learned.
    on_samples: bool = False
    supervisor: Supervisor = field(default_factory=Supervisor)
    named: frozenset[str] = frozenset()  # the keys of what the agent's message names with `@`
    # At any depth under Coworker, the keys of what the member chose by name. Elsewhere None.
    chosen: frozenset[str] | None = None

    @property
    def is_coworker(self) -> bool:
        """Whether Coworker itself calls, or a script of its, and not an agent that it called."""
        return self.selection is not None and self.selection.everything


@dataclass(frozen=True)
class Call:
    """What a tool is given when it runs."""

    context: CallContext
    record: ToolCall
    connection: Connection | None
    # The record's, with the content of the files that they name.
    arguments: dict[str, Any]

    def save_checkpoint(self, checkpoint: object) -> None:
        self.record.checkpoint = checkpoint
        with self.context.supervisor.writing():
            self.record.save(update_fields=["checkpoint"])
