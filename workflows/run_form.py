"""The form before a run: its inputs, and a connection for each server."""

import hashlib
from dataclasses import dataclass

from django.http import QueryDict

from accounts.models import Member
from agents.editor.tools_tab import connection_label
from connections.models import Connection, Server
from connections.resolver import PickOne, Reconnect, Unavailable, Use
from core.schemas.forms import SchemaForm
from runs.models import Run
from workflows.connection_check import ConnectionNeed, ConnectionsNotReady, check_connections
from workflows.definition import BadInputs
from workflows.models import WorkflowVersion
from workflows.starting import start_workflow


@dataclass(frozen=True)
class ConnectionSelector:
    server: Server
    default: str  # what happens if the runner selects nothing
    options: list[tuple[str, str]]
    picked: str


class RunForm:
    def __init__(
        self, member: Member, version: WorkflowVersion, data: QueryDict | None = None
    ) -> None:
        self.member, self.version = member, version
        self.inputs = SchemaForm(version.parsed.input_schema, data, prefix="input")
        unpicked = check_connections(member, version)
        self.selectors = [
            _build_selector(member, need, data or QueryDict()) for need in unpicked.needs
        ]
        self.picks = {str(each.server.pk): each.picked for each in self.selectors if each.picked}
        self.connection_check = (
            check_connections(member, version, self.picks) if self.picks else unpicked
        )

    @property
    def signature(self) -> str:
        """Equal for two forms that would look the same when empty."""
        rows = [(each.server.pk, each.default, each.options) for each in self.selectors]
        shown = (self.inputs.schema, rows, self.connection_check.unavailable)
        return hashlib.sha256(repr(shown).encode()).hexdigest()

    def keep_only_typed(self) -> None:
        """Show what was typed as a new form would: with defaults elsewhere, and no errors."""
        form = self.inputs
        self.inputs = SchemaForm(form.schema, prefix=form.prefix)
        self.inputs.initial = {each.name: each.data for each in form if each.data}

    def start(self, surface: str) -> Run | None:
        """None if the form must be shown again; it then says why."""
        if not self.inputs.is_valid():
            return None
        try:
            return start_workflow(
                self.member, self.version, self.inputs.values, surface=surface, picks=self.picks
            )
        except BadInputs as error:
            self.inputs.add_error(None, str(error))
        except ConnectionsNotReady as error:
            self.connection_check = error.connection_check
        return None


def _build_selector(member: Member, need: ConnectionNeed, data: QueryDict) -> ConnectionSelector:
    usable = Connection.objects.restrict(member).filter(server=need.server)
    options = [
        (str(each.pk), connection_label(member, each))
        for each in usable.select_related("server", "owner__user")
    ]
    picked = data.get(f"connection-{need.server.pk}", "")
    return ConnectionSelector(need.server, _default_label(need), options, picked)


def _default_label(need: ConnectionNeed) -> str:
    match need.resolution:
        case Use(connection, "pin"):
            return f"Pinned: {connection}"
        case Use(connection):
            return f"Default: {connection}"
        case PickOne():
            return "Select a connection"
        case Reconnect(connection):
            return f"{connection} needs reconnecting"
        case Unavailable():
            return "The pinned connection is not available to you"
    return "No connection yet"
