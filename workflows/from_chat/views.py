"""The page "Save as workflow": the steps, where each value comes from, and the button."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.text import Truncator
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from accounts.access import MemberRequest
from accounts.models import Member
from agents.editor.drafts import clean_text
from agents.versions import create_draft
from connections.resolver import PickOne, Use, resolve
from core.errors import Refused
from core.json_values import as_text, digest
from runs.display.layouts import CHAT_SURFACES
from runs.models import Conversation
from workflows.definition import parse_definition
from workflows.from_chat.conversation import HELPER, Transcript, read_conversation
from workflows.from_chat.derive import MadeCall, Plan, PlannedStep, derive_plan
from workflows.from_chat.inputs import Input
from workflows.models import Workflow
from workflows.versions import bind_tools

CHANGED = "The steps are not those that you saw. Check them, and save again."


@dataclass(frozen=True)
class Row:
    """One call, or the calls that one step of a loop stands for."""

    calls: list[MadeCall]
    step: PlannedStep | None
    needs_approval: bool

    @property
    def ids(self) -> str:
        return " ".join(each.id for each in self.calls)

    @property
    def values(self) -> Iterator[dict[str, Any]]:
        for each in self.step.origins if self.step else ():
            label = ".".join(map(str, each.place))
            yield each._asdict() | {"label": label, "text": as_text(each.template)}


@never_cache
@require_http_methods(["GET", "POST"])
def save_as_workflow(request: MemberRequest, pk: UUID) -> HttpResponse:
    """A POST without `save` shows the page again, for the boxes as they are ticked now."""
    member, sent = request.member, request.POST
    conversation = get_object_or_404(Conversation, pk=pk, member=member, surface__in=CHAT_SURFACES)
    transcript = read_conversation(conversation)
    left_out = _words(sent, "call") - _words(sent, "keep")
    plan = derive_plan(transcript.said, transcript.calls, left_out, transcript.files)
    shown, ticked = _words(sent, "input"), _words(sent, "default")
    defaults = {
        each.name
        for each in plan.inputs
        if (_mark(each) in ticked if _mark(each) in shown else each.is_given)
    }
    seen, refusal = digest(plan.definition(())), ""
    if "save" in sent:
        try:
            if sent.get("seen") != seen:
                raise Refused(CHANGED)
            workflow = save_plan(member, sent.get("name", ""), plan.definition(defaults))
        except Refused as error:
            refusal = str(error)
        else:
            return redirect(reverse("workflows:edit", args=[workflow.slug], query={"saved": ""}))
    context = {
        "conversation": conversation,
        "name": sent.get("name", _suggest_name(plan, transcript)),
        "rows": list(_rows(plan, transcript)),
        "inputs": [(e, as_text(e.value), _mark(e), e.name in defaults) for e in plan.inputs],
        "accounts": list(_account_notices(member, plan, transcript)),
        "has_steps": bool(plan.steps),
        "seen": seen,
        "refusal": refusal,
    }
    return render(request, "workflows/from_chat.html", context)


def save_plan(member: Member, name: str, written: dict[str, Any]) -> Workflow:
    """A private draft with no pins. Raises `Refused`."""
    if not written["steps"]:
        raise Refused("Tick at least one call.")
    definition = parse_definition(written)
    workflow = Workflow(
        organization=member.organization,
        owner=member,
        name=clean_text("name", name),
        content=definition.to_json(),
        bindings=bind_tools(member, definition, {}),
    )
    return create_draft(member, workflow)


def _words(sent: QueryDict, name: str) -> set[str]:
    return set(" ".join(sent.getlist(name)).split())


def _mark(each: Input) -> str:
    """By its value, so that a tick stays with it when leaving a call out renames the input."""
    return digest(each.can_have_default and [each.name.rstrip("_0123456789"), each.value])


def _suggest_name(plan: Plan, transcript: Transcript) -> str:
    """From its tools. The conversation's title may say what colleagues should not read."""
    tools = [transcript.tools[each.calls[0].name] for each in plan.steps]
    if not tools:
        return ""
    first, last = tools[0], ([each for each in tools if each.writes] or tools)[-1]
    name = last.title if first is last else f"{first.title}, then {last.title}"
    where = f" in {last.server.name}" if last.server else ""
    return Truncator(name + where).chars(100)


def _rows(plan: Plan, transcript: Transcript) -> Iterator[Row]:
    steps = {call.id: step for step in plan.steps for call in step.calls}
    for call in transcript.calls:
        step, tool = steps.get(call.id), transcript.tools.get(call.name)
        if call.obstacle != HELPER and (step is None or step.calls[0] is call):
            asks = step is not None and ("approval" in step.written or tool.needs_approval)  # type: ignore[union-attr]
            yield Row(step.calls if step else [call], step, asks)


def _account_notices(member: Member, plan: Plan, transcript: Transcript) -> Iterator[str]:
    """For each server where the member's own runs would not use the conversation's account."""
    used: dict[Any, dict[Any, str]] = {}
    for call in (call for step in plan.steps for call in step.calls):
        record, server = transcript.records[call.id], transcript.tools[call.name].server
        if server and record.connection_id:
            used.setdefault(server, {})[record.connection_id] = record.connection_name
    for server, accounts in used.items():
        match resolve(member, server):
            case Use(connection) if connection and {connection.pk} == set(accounts):
                continue
            case Use(connection):
                now = f"The workflow will use “{connection}”, unless you pin another in its editor."
            case PickOne():
                now = "You have several accounts there: pin one in the editor to schedule it."
            case _:
                now = "Connect an account there, or pin one in the editor, before it runs."
        names = "” and “".join(accounts.values())
        yield f"On {server.name}, the conversation used “{names}”. {now}"
