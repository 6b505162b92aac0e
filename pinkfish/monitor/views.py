"""The Monitor's pages."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from accounts.access import MemberRequest, access
from agents.models import Agent
from core.db.paging import Page
from core.errors import Refused
from pinkfish.monitor.filters import GatewayFilter, RunFilter, find_gateway_calls, gateway_calls
from pinkfish.monitor.outcomes import calls_of, settle_outcome
from runs.display.layouts import CHAT_SURFACES
from runs.display.summary import summarize_call
from runs.lifecycle import stop_run
from runs.models import Run
from runs.search import find_runs


@require_safe
def runs(request: MemberRequest) -> HttpResponse:
    form, cursor = RunFilter(request.member, request.GET), request.GET.get("before", "")
    page = find_runs(request.member, cursor, **form.lookups()) if form.is_valid() else Page([], "")
    return render(request, "monitor/runs.html", {"form": form, "page": page})


@require_safe
def agent_runs(request: MemberRequest, slug: str) -> HttpResponse:
    agent = access(Agent, request.member, slug=slug)
    context = {"agent": agent, "page": find_runs(request.member, agent=agent)}
    return render(request, "monitor/agent_runs.html", context)


@never_cache
@require_safe
def run(request: MemberRequest, pk: UUID) -> HttpResponse:
    found = _get_visible_run(request, pk)
    is_own = found.run_as_id == request.member.pk
    has_chat = is_own and found.conversation_id and found.surface in CHAT_SURFACES
    return render(request, "monitor/run.html", {"run": found, "has_chat": has_chat})


@require_POST
def stop(request: MemberRequest, pk: UUID) -> HttpResponse:
    stop_run(request.member, _get_visible_run(request, pk))
    return HttpResponse(status=204)


@require_POST
def settle(request: MemberRequest, pk: UUID) -> HttpResponse:
    record = get_object_or_404(calls_of(request.member), pk=pk)
    if (said := request.POST.get("happened")) not in ("yes", "no"):
        raise Refused("Say whether it happened.")
    try:
        messages.success(request, settle_outcome(request.member, record, happened=said == "yes"))
    except Refused as refusal:
        messages.error(request, str(refusal))
    return HttpResponseClientRefresh() if request.htmx else redirect("approvals:inbox")


@require_safe
def gateway(request: MemberRequest) -> HttpResponse:
    form, cursor = GatewayFilter(request.member, request.GET), request.GET.get("before", "")
    page = (
        find_gateway_calls(request.member, cursor, **form.lookups())
        if form.is_valid()
        else Page([], "")
    )
    rows = [
        (record.pk, record.member, record.token_name, summarize_call(record))
        for record in page.rows
    ]
    context = {"form": form, "rows": rows, "older": page.older}
    return render(request, "monitor/gateway.html", context)


@never_cache
@require_safe
def gateway_call(request: MemberRequest, pk: UUID) -> HttpResponse:
    record = get_object_or_404(gateway_calls(request.member), pk=pk, member=request.member)
    return render(request, "monitor/gateway_call.html", {"record": record})


def _get_visible_run(request: MemberRequest, pk: UUID) -> Run:
    visible = Run.objects.visible_to(request.member).select_related("run_as__user", "version")
    return get_object_or_404(visible, pk=pk)
