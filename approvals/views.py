"""What a card's buttons do."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST
from django_htmx.http import trigger_client_event

from accounts.access import MemberRequest
from accounts.models import Member
from approvals import pauses
from approvals.argument_display import reveal_hidden_line
from approvals.cards import QuestionForm, render_card
from approvals.models import Pause

Decision = Callable[[Member, Pause, Any], None]


@require_POST
def decide(request: MemberRequest, pk: UUID, action: Decision) -> HttpResponse:
    return _decide(request, action, _pause_to_decide(request, pk=pk), _reason(request))


@require_POST
def ask_again(request: MemberRequest, pk: UUID) -> HttpResponse:
    pause = _pause_to_decide(request, pk=pk)
    pauses.ask_again(request.member, pause)
    return HttpResponse(render_card(pause, request.member))


@require_POST
def answer(request: MemberRequest, pk: UUID) -> HttpResponse:
    pause = _pause_to_decide(request, pk=pk, kind=Pause.Kind.QUESTION)
    form = QuestionForm(pause, request.POST)
    if not form.is_valid():
        return HttpResponse(render_card(pause, request.member, form))
    return _decide(request, pauses.answer, pause, form.answer)


class BulkDecisionForm(forms.Form):
    chosen: Any = forms.ModelMultipleChoiceField(None)
    decision = forms.ChoiceField(choices=[("approve", "Approved"), ("reject", "Rejected")])


@require_POST
def decide_several(request: MemberRequest) -> HttpResponse:
    """Decide the calls that were ticked, each by itself: one that is too late stops no other."""
    pauses.check_reason(_reason(request))
    form: Any = BulkDecisionForm(request.POST)
    form.fields["chosen"].queryset = Pause.objects.approvals().for_decider(request.member)
    if not form.is_valid():
        messages.error(request, "Nothing was decided. Tick the calls to decide.")
        return redirect("approvals:inbox")
    approves = form.cleaned_data["decision"] == "approve"
    decided = 0
    for pause in form.cleaned_data["chosen"]:
        try:
            (pauses.approve if approves else pauses.reject)(request.member, pause, _reason(request))
            problem = pause.not_run_notice
        except pauses.PauseAlreadySettled as late:
            problem = str(late)
        if problem:
            messages.error(request, f"{reveal_hidden_line(pause.title)}: {problem}")
        else:
            decided += 1
    if decided:
        verb = "Approved" if approves else "Rejected"
        messages.success(request, f"{verb} {decided} call{pluralize(decided)}.")
    return redirect("approvals:inbox")


def _pause_to_decide(request: MemberRequest, **lookup: Any) -> Pause:
    return get_object_or_404(Pause.objects.for_decider(request.member), **lookup)


def _reason(request: MemberRequest) -> str:
    return request.POST.get("reason", "").replace("\r\n", "\n").strip()


def _decide(request: MemberRequest, action: Decision, pause: Pause, given: Any) -> HttpResponse:
    try:
        action(request.member, pause, given)
    except pauses.PauseAlreadySettled as late:
        response = HttpResponse(render_card(pause, request.member))
        return trigger_client_event(response, "toast", {"text": str(late), "kind": "warning"})
    response = HttpResponse(render_card(pause, request.member))
    if pause.not_run:
        trigger_client_event(response, "toast", {"text": pause.not_run_notice, "kind": "error"})
    return response
