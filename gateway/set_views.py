"""Tools → Tool sets. A set's tools are chosen with the agent editor's Tools tab."""

import json

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse, JsonResponse, RawPostDataException
from django.shortcuts import render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST
from pydantic import TypeAdapter, ValidationError

from accounts.access import MemberRequest, access
from accounts.audit import Actor, audit
from accounts.models import Level
from agents.editor.drafts import NOT_UNDERSTOOD, Pin, Select, change_tools
from agents.editor.tools_tab import SECTIONS, tool_descriptions, tools_tab_data, visible_choices
from core.db.fields import storable
from core.errors import Refused
from core.web.links import redirect_page
from core.web.stale_saves import guard_edit
from gateway.models import ToolSet

CHANGES = TypeAdapter(list[Select | Pin])
SET_SECTIONS = (
    *(each for each in SECTIONS if each[0] in ("server", "service")),
    ("agent", "Agents", "Published agents that a client can hand a task to"),
    ("workflow", "Workflows", "Published workflows that a client can run"),
)


class ToolSetForm(forms.ModelForm):
    class Meta:
        model = ToolSet
        fields = ["name", "description"]
        widgets = {
            "name": forms.TextInput({"placeholder": "Sales", "autofocus": True}),
            "description": forms.Textarea({"rows": 3}),
        }
        help_texts = {"description": "A client’s model reads this when it connects."}


@transaction.atomic
def save_tool_set(actor: Actor, tool_set: ToolSet) -> None:
    """Store a new set, or the name and description of one that exists."""
    is_new = tool_set._state.adding
    tool_set.save(update_fields=None if is_new else ["name", "description"])
    audit(actor, "created" if is_new else "changed", tool_set)


@transaction.atomic
def delete_tool_set(actor: Actor, tool_set: ToolSet) -> None:
    audit(actor, "deleted", tool_set)
    tool_set.delete()


@require_GET
def show_list(request: MemberRequest) -> HttpResponse:
    tool_sets = ToolSet.objects.restrict(request.member).select_related("owner__user")
    return render(request, "gateway/sets/list.html", {"tool_sets": tool_sets.defer("tools")})


@never_cache
@require_GET
def detail(request: MemberRequest, slug: str) -> HttpResponse:
    member = request.member
    tool_set = access(ToolSet, member, slug=slug)
    if tool_set.allows(member, Level.MANAGE):
        catalog = json.dumps(tools_tab_data(member, tool_set), separators=(",", ":"))
        shown = {"sections": SET_SECTIONS, "catalog": catalog}
        return render(request, "gateway/sets/detail.html", {"tool_set": tool_set, **shown})
    context = {"tool_set": tool_set, "tools": tool_set.tools_for(member)}
    return render(request, "gateway/sets/detail.html", context)


def edit(request: MemberRequest, slug: str | None = None) -> HttpResponse:
    member = request.member
    new = ToolSet(organization=member.organization, owner=member)
    tool_set = access(ToolSet, member, Level.MANAGE, slug=slug) if slug else new
    form = ToolSetForm(request.POST or None, instance=tool_set)
    if slug:
        guard_edit(form)
    if not form.is_valid():
        return render(request, "gateway/sets/edit.html", {"form": form, "is_new": not slug})
    save_tool_set(member, tool_set)
    return redirect_page(request, "sets:detail", tool_set.slug)


@require_POST
def save(request: MemberRequest, slug: str) -> HttpResponse:
    tool_set = access(ToolSet, request.member, Level.MANAGE, slug=slug)
    try:
        changes = CHANGES.validate_json(request.body)
    except (ValidationError, RawPostDataException) as error:
        raise Refused(NOT_UNDERSTOOD) from error
    change_tools(request.member, tool_set, changes)
    return JsonResponse({"choices": visible_choices(request.member, tool_set)})


@never_cache
@require_GET
def descriptions(request: MemberRequest, slug: str) -> HttpResponse:
    access(ToolSet, request.member, Level.MANAGE, slug=slug)
    server = storable(request.GET.get("server", ""))
    return JsonResponse(tool_descriptions(request.member, server))


def delete(request: MemberRequest, slug: str) -> HttpResponse:
    tool_set = access(ToolSet, request.member, Level.MANAGE, slug=slug)
    if request.method != "POST":
        return render(request, "gateway/sets/delete.html", {"tool_set": tool_set})
    delete_tool_set(request.member, tool_set)
    messages.success(request, f"“{tool_set.name}” is deleted.")
    return redirect_page(request, "sets:list")


app_name = "sets"
urlpatterns = [
    path("", show_list, name="list"),
    path("new/", edit, name="new"),
    path("<slug:slug>/", detail, name="detail"),
    path("<slug:slug>/edit/", edit, name="edit"),
    path("<slug:slug>/save/", save, name="save"),
    path("<slug:slug>/descriptions/", descriptions, name="descriptions"),
    path("<slug:slug>/delete/", delete, name="delete"),
]
