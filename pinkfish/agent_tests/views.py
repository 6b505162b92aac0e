"""The Tests tab, a case's form, and the results that the tab and Publish show."""

from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from accounts.access import Holders, MemberRequest
from accounts.models import Level, Member
from agents.editor.views import agent_editor
from agents.models import Agent
from agents.testing.actions import add_case, change_case, delete_case
from agents.testing.cases import Case
from core.errors import Refused
from core.web.stale_saves import SEEN_FIELD, StaleEdit, fingerprint, require_unchanged
from pinkfish.agent_tests.forms import CaseForm
from pinkfish.agent_tests.from_conversation import Suggestion
from pinkfish.agent_tests.results import Suite, run_tests, stop_tests
from pinkfish.agent_tests.setups import Setup, live_setup
from runs.display.layouts import CHAT_SURFACES

tab = agent_editor.tab_view(
    "agent_tests/panel.html", lambda request, agent: _panel(request, _suite(request, agent))
)


@never_cache
@require_GET
def results(request: MemberRequest, slug: str) -> HttpResponse:
    """The panel, or nothing if the page that polls has it already."""
    context = _panel(request, _suite(request, agent_editor.get_managed(request, slug)))
    if request.GET.get("shown") == context["shown"]:
        return HttpResponse(status=204)
    return render(request, "agent_tests/panel.html", context)


@require_POST
def run(request: MemberRequest, slug: str) -> HttpResponse:
    agent, refusal = agent_editor.get_managed(request, slug), ""
    wanted: dict[str, Any] = {
        "again": "again" in request.POST,
        "only": request.POST.get("case", ""),
    }
    try:
        suite = run_tests(request.member, agent, with_live="review" in request.GET, **wanted)
    except Refused as error:
        suite, refusal = _suite(request, agent), str(error)
    return render(request, "agent_tests/panel.html", _panel(request, suite) | {"refusal": refusal})


@require_POST
def stop(request: MemberRequest, slug: str) -> HttpResponse:
    agent = agent_editor.get_managed(request, slug)
    stop_tests(request.member, agent)
    return render(request, "agent_tests/panel.html", _panel(request, _suite(request, agent)))


def _object_to_publishing(request: MemberRequest, agent: Agent) -> str:
    """A test may have been added, changed or run again since the review was drawn."""
    if "despite_tests" in request.POST or not agent.has_unpublished_changes:
        return ""
    has_passed = not Suite(request.member, agent).not_passed
    return "" if has_passed else "Not every test has passed, so nothing was published."


agent_editor.objections.append(_object_to_publishing)


def _suite(request: MemberRequest, agent: Agent) -> Suite:
    return Suite(request.member, agent, with_live="review" in request.GET)


def _panel(request: MemberRequest, suite: Suite) -> dict[str, Any]:
    rows = [(row.stored.pk, row.fault, row.draft_key, row.states) for row in suite.rows]
    shown = fingerprint({"rows": [*rows, *(run.pk for run in suite.runs)]}).partition("=")[2]
    place = "review" if "review" in request.GET else "tab"
    if place == "review" and not suite.is_running:
        suite.rows.sort(key=lambda row: (not row.got_worse, row.has_passed))
    return {"agent": suite.agent, "suite": suite, "shown": shown or "none", "place": place}


@require_http_methods(["GET", "POST"])
def new(request: MemberRequest, slug: str) -> HttpResponse:
    agent = agent_editor.get_managed(request, slug)
    if request.method == "GET":
        return _render_form(request, agent, CaseForm())
    return _save(request, agent, partial(add_case, request.member, agent))


@require_GET
def from_conversation(request: MemberRequest, slug: str, pk: UUID) -> HttpResponse:
    member, agent = request.member, agent_editor.get_managed(request, slug)
    own = member.conversations.filter(agent=agent, surface__in=CHAT_SURFACES)
    suggestion = Suggestion(get_object_or_404(own, pk=pk), Setup(member, agent))
    return _render_form(request, agent, suggestion.form, suggestion=suggestion)


@require_http_methods(["GET", "POST"])
def edit(request: MemberRequest, slug: str, pk: UUID) -> HttpResponse:
    agent = agent_editor.get_managed(request, slug)
    stored = get_object_or_404(agent.test_cases, pk=pk)
    seen = {"test": stored.content}
    context = {"stored": stored, "seen": fingerprint(seen)}
    if request.method == "GET":
        return _render_form(request, agent, CaseForm.of(stored.case), **context)

    def store(case: Case) -> None:
        require_unchanged(request.POST, seen)
        change_case(request.member, stored, case)

    return _save(request, agent, store, **context)


@require_POST
def delete(request: MemberRequest, slug: str, pk: UUID) -> HttpResponse:
    agent = agent_editor.get_managed(request, slug)
    delete_case(request.member, get_object_or_404(agent.test_cases, pk=pk))
    return render(request, "agent_tests/panel.html", _panel(request, _suite(request, agent)))


def _save(
    request: MemberRequest, agent: Agent, store: Callable[[Case], object], **context: Any
) -> HttpResponse:
    member, form = request.member, CaseForm.posted(request.POST)
    try:
        case = form.read_case()
        if fault := Setup(member, agent).find_fault(case, live_setup(member, agent)):
            raise Refused(fault)
        store(case)
    except Refused as refusal:
        context |= {"refusal": str(refusal), "is_stale": isinstance(refusal, StaleEdit)}
        if "seen" in context and not context["is_stale"]:
            # They have not been told of any change yet.
            context["seen"] = request.POST.get(SEEN_FIELD, context["seen"])
        return _render_form(request, agent, form, **context)
    messages.success(request, "The test was saved.")
    return redirect("agent_tests:tab", agent.slug)


def _render_form(
    request: MemberRequest, agent: Agent, form: CaseForm, **context: Any
) -> HttpResponse:
    context |= {"form": form, "managers": _other_managers(request.member, agent)}
    context["tool_names"] = sorted(Setup(request.member, agent).tools)
    return agent_editor.render_tab(request, agent, "agent_tests/form.html", context)


def _other_managers(member: Member, agent: Agent) -> list[Member]:
    holders = Holders(agent.organization)
    ids = holders.of(Agent.objects.filter(pk=agent.pk), Level.MANAGE)[agent.pk]
    return [each for each in holders.members if each.pk in ids - {member.pk}]


app_name = "agent_tests"
urlpatterns = [
    path("", tab, name="tab"),
    path("results/", results, name="results"),
    path("run/", run, name="run"),
    path("stop/", stop, name="stop"),
    path("new/", new, name="new"),
    path("from/<uuid:pk>/", from_conversation, name="from_conversation"),
    path("<uuid:pk>/", edit, name="edit"),
    path("<uuid:pk>/delete/", delete, name="delete"),
]
