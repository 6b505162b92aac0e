"""What the editor is told of a draft after each save: its faults, picture and pins."""

from dataclasses import asdict
from typing import Any

from django.urls import reverse

from accounts.models import Member
from agents.editor.tools_tab import connection_label, visible_choices
from connections.models import Connection, Server
from core.errors import Refused
from workflows.definition import Fault, walk_steps
from workflows.editor.palette import bound_tools
from workflows.models import Workflow
from workflows.picture import draw_draft
from workflows.validation import find_call_faults, find_faults

MAX_FAULTS_SHOWN = 100


def draft_report(member: Member, workflow: Workflow) -> dict[str, Any]:
    """For the Steps tab."""
    faults = draft_faults(member, workflow)[:MAX_FAULTS_SHOWN]
    return {
        "faults": _describe_faults(faults),
        "picture": draw_draft(workflow.parsed, faults),
        "servers": _pinnable_servers(member, workflow),
    }


def fault_report(member: Member, workflow: Workflow) -> dict[str, Any]:
    """For the YAML tab, which shows neither picture nor pins."""
    return {"faults": _describe_faults(draft_faults(member, workflow)[:MAX_FAULTS_SHOWN])}


def _describe_faults(faults: list[Fault]) -> list[dict[str, Any]]:
    return [asdict(fault) | {"text": str(fault)} for fault in faults]


def draft_faults(member: Member, workflow: Workflow) -> list[Fault]:
    """The definition's faults, and the wrong arguments of tools that `member` can see."""
    definition = workflow.parsed
    faults = find_faults(definition, workflow.bindings)
    named = {fault.place for fault in faults}
    takes = {tool.name: tool.input_schema for _, tool in bound_tools(member, workflow)}
    of_calls = find_call_faults(definition, takes, workflow.organization_id)
    return faults + [fault for fault in of_calls if fault.place not in named]


def require_no_faults(member: Member, workflow: Workflow) -> None:
    """Raises `Refused` with the first fault, named by its step as on the Steps tab."""
    for fault in draft_faults(member, workflow):
        for place, step in reversed(list(walk_steps(workflow.parsed.steps))):
            if fault.place[: len(place)] == place:
                label = f"{int(place[1]) + 1} ({step.id})" if len(place) == 2 else f"“{step.id}”"
                field = "" if fault.place == place else f", {fault.place[-1]}"
                raise Refused(f"Step {label}{field}: {fault.message}")
        match fault.place:
            case ("inputs", name, *_):
                raise Refused(f"The input {name}: {fault.message}")
        raise Refused(fault.message)


def _pinnable_servers(member: Member, workflow: Workflow) -> list[dict[str, Any]]:
    choices = visible_choices(member, workflow)
    servers = Server.objects.restrict(member).filter(pk__in=workflow.selection.ids("server"))
    usable = Connection.objects.restrict(member).filter(server__in=servers)
    connections = list(usable.select_related("server", "owner__user"))
    return [
        {
            "key": f"server:{server.pk}",
            "name": server.name,
            "url": reverse("tools:server", args=[server.slug]),
            "pin": pin,
            "connections": [
                {"id": str(each.pk), "label": connection_label(member, each)}
                for each in connections
                if each.server_id == server.pk
            ],
        }
        for server in servers
        if (pin := choices[f"server:{server.pk}"].get("pin", "")) or server.needs_connection
    ]
