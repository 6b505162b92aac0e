from collections.abc import Collection
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import Http404, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from accounts.access import MemberRequest, access
from accounts.models import Level, Member
from agents.chat.actions import delete_conversation, rename_conversation, restart_preview
from agents.chat.panel import History, Panel
from agents.chat.search import MAX_SEARCH_LENGTH, search_chats
from agents.conversations import (
    pick_connection,
    send_again,
    send_with_files,
    start_conversation,
    stop_conversation,
)
from agents.coworker import coworker_of
from agents.models import Agent
from agents.models.agent import COWORKER_SLUG
from connections.models import Connection, Server
from core.db.paging import Page, limit_to_page, make_page, newest_first
from core.db.prepared import prepared
from core.errors import Refused
from core.web.stale_saves import guard_edit
from core.web.uploads import read_uploads
from runs.display.layouts import CHAT_SURFACES
from runs.models import Conversation, Surface
from tools.models import ToolCall


@never_cache
@require_safe
def index(request: MemberRequest) -> HttpResponse:
    agents = Agent.objects.restrict(request.member).filter(enabled=True).exclude(published=None)
    context = {
        "panel": Panel.for_coworker(request.member),
        "agents": agents.only("slug", "name", "description"),
        "past": _past_conversations(request),
    }
    return render(request, "chat/index.html", context)


@require_safe
def past(request: MemberRequest) -> HttpResponse:
    if query := request.GET.get("q", "").strip():
        if len(query) > MAX_SEARCH_LENGTH:
            raise Refused(f"A search may have at most {MAX_SEARCH_LENGTH} characters.")
        found = search_chats(request.member, query, request.GET.get("before", ""))
        return render(request, "chat/found.html", {"found": found})
    context = {"past": _past_conversations(request), "current": request.GET.get("current", "")}
    return render(request, "chat/past.html", context)


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def new(request: MemberRequest, slug: str) -> HttpResponse:
    agent = _agent_to_talk_to(request.member, slug)
    if request.method == "POST":
        return _start_and_send(request, agent, Surface.CHAT)
    return _render_page(request, Panel(request.member, agent, Surface.CHAT))


@never_cache
@require_safe
def conversation(request: MemberRequest, pk: UUID) -> HttpResponse:
    found = _own_conversation(request, pk)
    at = request.GET.get("at", "")
    position = int(at) if at.isdecimal() and len(at) < 10 else None
    return _render_page(request, Panel(request.member, found.agent, found.surface, found, position))


@require_safe
def earlier(request: MemberRequest, pk: UUID, position: int) -> HttpResponse:
    return render(
        request, "chat/history.html", {"history": History(_own_conversation(request, pk), position)}
    )


@require_POST
def send(request: MemberRequest, pk: UUID) -> HttpResponse:
    return _send(request, _own_conversation(request, pk, CHAT_SURFACES))


class AgainForm(forms.Form):
    position = forms.IntegerField(min_value=1, max_value=2**31 - 1)
    last_seen = forms.IntegerField(min_value=1, max_value=2**31 - 1, required=False)


@require_POST
def again(request: MemberRequest, pk: UUID) -> HttpResponse:
    """Try a message again: as it was, or as the request's `message`."""
    found, form = _own_conversation(request, pk, CHAT_SURFACES), AgainForm(request.POST)
    if not form.is_valid():
        raise Refused("Say which message to send again.")
    text = _message(request) if "message" in request.POST else None
    send_again(found, text=text, **form.cleaned_data, **_model_choice(request))
    return HttpResponse(status=204)


@require_POST
def stop(request: MemberRequest, pk: UUID) -> HttpResponse:
    stop_conversation(_own_conversation(request, pk))
    return HttpResponse(status=204)


@require_safe
def menu(request: MemberRequest, pk: UUID) -> HttpResponse:
    context = {"conversation": _own_conversation(request, pk, CHAT_SURFACES)}
    return render(request, "chat/menu.html", context)


class RenameForm(forms.Form):
    title = forms.CharField(label="Name", max_length=100)


@require_http_methods(["GET", "POST"])
def rename(request: MemberRequest, pk: UUID) -> HttpResponse:
    found = _own_conversation(request, pk, CHAT_SURFACES)
    data = request.POST if request.method == "POST" else None
    form = RenameForm(data, initial={"title": found.title})
    guard_edit(form)
    if not form.is_valid():
        return render(request, "dialog_form.html", {"form": form, "title": "Rename conversation"})
    rename_conversation(found, form.cleaned_data["title"])
    messages.success(request, "The conversation was renamed.")
    if "HX-Request" in request.headers:
        return HttpResponseClientRefresh()
    return redirect("chat:conversation", found.pk)


@require_POST
def delete(request: MemberRequest, pk: UUID) -> HttpResponse:
    delete_conversation(_own_conversation(request, pk, CHAT_SURFACES))
    messages.success(request, "The conversation was deleted.")
    return redirect("chat:index")


@require_POST
def preview(request: MemberRequest, slug: str) -> HttpResponse:
    return _start_and_send(
        request, access(Agent, request.member, Level.MANAGE, slug=slug), Surface.PREVIEW
    )


@require_POST
def new_preview(request: MemberRequest, slug: str) -> HttpResponse:
    agent = access(Agent, request.member, Level.MANAGE, slug=slug)
    restart_preview(request.member, agent)
    context = {"panel": Panel.preview(request.member, agent), "embedded": True, "focus": True}
    return render(request, "chat/panel.html", context)


@require_safe
def preview_hints(request: MemberRequest, slug: str) -> HttpResponse:
    """The parts of the preview that depend on the draft."""
    agent = access(Agent, request.member, Level.MANAGE, slug=slug)
    return render(request, "chat/hints.html", {"panel": Panel.preview(request.member, agent)})


@require_safe
def mentions(request: MemberRequest, slug: str) -> HttpResponse:
    agent = _agent_to_talk_to(request.member, slug)
    return _render_mentions(request, Panel(request.member, agent, Surface.CHAT))


@require_safe
def preview_mentions(request: MemberRequest, slug: str) -> HttpResponse:
    agent = access(Agent, request.member, Level.MANAGE, slug=slug)
    return _render_mentions(request, Panel(request.member, agent, Surface.PREVIEW))


class PickForm(forms.Form):
    def __init__(self, connections: QuerySet[Connection], data: Any) -> None:
        super().__init__(data)
        self.fields["connection"] = forms.ModelChoiceField(connections, widget=forms.RadioSelect)


@require_http_methods(["GET", "POST"])
def pick(request: MemberRequest, pk: UUID, call: UUID) -> HttpResponse:
    """Choose a connection on the server that `call` could not use."""
    found = _own_conversation(request, pk, CHAT_SURFACES)
    record = get_object_or_404(ToolCall.objects.only("name"), pk=call, member=request.member)
    server = access(Server, request.member, slug=record.name.partition("_")[0])
    connections = server.connections.restrict(request.member)
    form = PickForm(connections, request.POST if request.method == "POST" else None)
    picked = form.cleaned_data["connection"] if form.is_valid() else None
    if picked:
        pick_connection(found, picked)
    context = {"form": form, "server": server, "has_any": connections.exists(), "picked": picked}
    return render(request, "chat/pick.html", context)


def _agent_to_talk_to(member: Member, slug: str) -> Agent:
    if slug == COWORKER_SLUG:
        return coworker_of(member.organization_id)
    return access(Agent, member, slug=slug)


def _render_mentions(request: MemberRequest, panel: Panel) -> HttpResponse:
    return render(
        request, "chat/mentions.html", {"found": panel.mentionable(request.GET.get("q", ""))}
    )


def _own_conversation(
    request: MemberRequest, pk: UUID, surfaces: Collection[str] = Surface.values
) -> Conversation:
    for found in _conversation_of(request.member, pk):
        if found.surface in surfaces:
            found.member = request.member
            return found
    raise Http404


@prepared
def _conversation_of(member: Member, pk: UUID) -> QuerySet[Conversation]:
    return Conversation.objects.filter(member=member.pk, pk=pk)


def _past_conversations(request: MemberRequest) -> Page[Conversation]:
    begun = request.member.conversations.filter(surface=Surface.CHAT).exclude(title="")
    rows = newest_first(begun.select_related("agent"), request.GET.get("before", ""), "updated_at")
    return make_page(limit_to_page(rows), "updated_at")


def _render_page(request: MemberRequest, panel: Panel) -> HttpResponse:
    current = str(panel.conversation.pk) if panel.conversation else ""
    context = {"panel": panel, "past": _past_conversations(request), "current": current}
    # A link may suggest a message. Only the person sends it.
    context["message"] = request.GET.get("message", "")
    return render(request, "chat/conversation.html", context)


def _start_and_send(request: MemberRequest, agent: Agent, surface: str) -> HttpResponse:
    begun = start_conversation(request.member, agent, surface)
    try:
        return _send(request, begun)
    except Refused:
        begun.delete()
        raise


def _message(request: MemberRequest) -> str:
    return request.POST.get("message", "").replace("\r\n", "\n")


def _model_choice(request: MemberRequest) -> dict[str, Any]:
    """A message goes to the model that its page showed. Without the field, the choice stays."""
    if "model" not in request.POST:
        return {}
    try:
        return {"chosen_model": forms.UUIDField(required=False).clean(request.POST["model"])}
    except forms.ValidationError:
        raise Refused("Choose a model from the list.") from None


def _send(request: MemberRequest, to: Conversation) -> HttpResponse:
    files = read_uploads(request.FILES.getlist("files"))
    send_with_files(to, _message(request), files, **_model_choice(request))
    if "text/html" in request.headers.get("Accept", ""):  # a plain form, as on the home page
        return redirect("chat:conversation", to.pk)
    routes = ("conversation", "send", "again", "stop", "menu")
    return JsonResponse(
        {"id": to.pk} | {name: reverse(f"chat:{name}", args=[to.pk]) for name in routes}
    )
