"""What the editor is told of a draft after each save: its faults, and its servers' pins."""

from dataclasses import asdict
from typing import Any

from django.urls import reverse

from accounts.models import Member
from agents.editor.tools_tab import connection_label, visible_choices
from connections.models import Connection, Server
from core.errors import Refused
from core.schemas.shapes import Shape
from workflows.definition import Fault
from workflows.editor.palette import bound_tools
from workflows.models import Workflow
from workflows.validation import find_faults

MAX_FAULTS_SHOWN = 100


def draft_report(member: Member, workflow: Workflow) -> dict[str, Any]:
    faults = draft_faults(member, workflow)[:MAX_FAULTS_SHOWN]
    return {
        "faults": [asdict(fault) | {"text": str(fault)} for fault in faults],
        "servers": _pinnable_servers(member, workflow),
    }


def draft_faults(member: Member, workflow: Workflow) -> list[Fault]:
    """The definition's faults, and the missing arguments of tools that `member` can see."""
    faults = find_faults(workflow.parsed, workflow.bindings)
    named = {fault.place for fault in faults}
    takes = {tool.name: tool.input_schema for _, tool in bound_tools(member, workflow)}
    for index, step in enumerate(workflow.parsed.steps):
        schema = takes.get(step.tool or "", {})
        for name in Shape.of(schema, schema).required:
            place = ("steps", index, "arguments", name)
            if name not in step.arguments and place not in named:
                faults.append(Fault(place, "Type a value, or insert one."))
    return faults


def require_no_faults(member: Member, workflow: Workflow) -> None:
    """Raises `Refused` with the first fault, named by its step as on the Steps tab."""
    for fault in draft_faults(member, workflow):
        match fault.place:
            case ("steps", int(index), *within):
                field = f", {within[-1]}" if within else ""
                step = workflow.parsed.steps[index].id
                raise Refused(f"Step {index + 1} ({step}){field}: {fault.message}")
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
