from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from accounts.access import MemberRequest, access
from accounts.change_impact import impact_of_deleting
from accounts.models import Level, Member
from connections import actions
from connections.actions import MAX_NAME_LENGTH
from connections.models import Connection, Server
from connections.models.connection import ConnectionQuerySet
from connections.narrow_shares import narrow_shares_to
from core.errors import Refused
from core.web.links import redirect_page, refusal_shown_on
from core.web.stale_saves import guard_edit


class KeyForm(forms.Form):
    user = forms.CharField(widget=forms.TextInput({"autocomplete": "off", "autofocus": True}))
    key = forms.CharField(
        label="API key",
        help_text="It is stored encrypted, and never shown again.",
        widget=forms.PasswordInput({"autocomplete": "off", "autofocus": True}),
    )

    def __init__(self, server: Server, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.server = server
        user, key = self.fields["user"], self.fields["key"]
        user.label, key.label = self.server.credential_labels
        if not user.label:
            del self.fields["user"]
        if self.server.auth == Server.Auth.BASIC:
            vars(key).update(required=False, strip=False)

    def credentials(self) -> str:
        """Raises `Refused`."""
        data = self.cleaned_data
        return actions.join_credentials(self.server, data.get("user", ""), data["key"])


class NewKeyForm(KeyForm):
    name = forms.CharField(
        max_length=MAX_NAME_LENGTH, required=False, help_text="To tell your accounts apart."
    )


class NameForm(forms.Form):
    name = forms.CharField(max_length=MAX_NAME_LENGTH, widget=forms.TextInput({"autofocus": True}))


@dataclass(frozen=True)
class ConnectionRow:
    connection: Connection
    may_manage: bool
    for_everyone: bool


def connection_rows(member: Member, among: ConnectionQuerySet) -> list[ConnectionRow]:
    managed = set(among.restrict(member, Level.MANAGE).values_list("pk", flat=True))
    to_everyone = among.filter(group_grants__group=member.organization.group_id)
    for_everyone = set(to_everyone.values_list("pk", flat=True))
    usable = among.restrict(member).select_related("server", "owner__user")
    return [
        ConnectionRow(each, each.pk in managed, each.pk in for_everyone)
        for each in usable.order_by("server__name", "name")
    ]


def connection_list(request: MemberRequest) -> HttpResponse:
    member = request.member
    context = {
        "connections": connection_rows(member, Connection.objects.all()),
        "narrow_shares": narrow_shares_to(member)
        .exclude(connection__in=Connection.objects.restrict(member))
        .select_related("connection__server", "connection__owner__user"),
        "servers": Server.objects.restrict(member).exclude(auth=Server.Auth.NONE),
    }
    return render(request, "connections/list.html", context)


@sensitive_post_parameters("user", "key")
def connect(request: MemberRequest, server_slug: str) -> HttpResponse:
    server = access(Server, request.member, slug=server_slug)
    if not server.needs_connection:
        raise Http404
    suggested = {"name": actions.unique_connection_name(request.member, server)}
    form = NewKeyForm(server, request.POST or None, initial=suggested)
    if form.is_valid():
        with refusal_shown_on(form):
            key, name = form.credentials(), form.cleaned_data["name"]
            connection = actions.connect_with_key(request.member, server, key, name)
            return close_dialog(request, f"“{connection}” is connected.", server)
    return render(request, "connections/connect.html", {"server": server, "form": form})


@sensitive_post_parameters("user", "key")
def reconnect(request: MemberRequest, slug: str) -> HttpResponse:
    connection = access(Connection, request.member, Level.MANAGE, slug=slug)
    form = KeyForm(connection.server, request.POST or None)
    if form.is_valid():
        with refusal_shown_on(form):
            actions.reconnect_with_key(request.member, connection, form.credentials())
            return close_dialog(request, f"“{connection}” is connected.")
    context = {"server": connection.server, "connection": connection, "form": form}
    return render(request, "connections/connect.html", context)


@require_POST
def check(request: MemberRequest, slug: str) -> HttpResponse:
    connection = access(Connection, request.member, slug=slug)
    try:
        count = actions.check_connection(request.member, connection)
    except Refused as refusal:
        return close_dialog(
            request, f"“{connection}” does not work. {refusal}", level=messages.ERROR
        )
    tools = f"{count} tool{pluralize(count)}"
    return close_dialog(request, f"{connection.server} answered “{connection}” and listed {tools}.")


def rename(request: MemberRequest, slug: str) -> HttpResponse:
    connection = access(Connection, request.member, Level.MANAGE, slug=slug)
    form = NameForm(request.POST or None, initial={"name": connection.name})
    guard_edit(form)
    if form.is_valid():
        actions.rename_connection(request.member, connection, form.cleaned_data["name"])
        return close_dialog(request, f"Renamed to “{connection}”.")
    return render(request, "connections/rename.html", {"connection": connection, "form": form})


def delete(request: MemberRequest, slug: str) -> HttpResponse:
    connection = access(Connection, request.member, Level.MANAGE, slug=slug)
    if request.method == "POST":
        actions.delete_connection(request.member, connection)
        return close_dialog(request, f"“{connection}” is deleted.")
    breakages = impact_of_deleting(request.member, connection)
    context = {"connection": connection, "breakages": breakages}
    return render(request, "connections/delete.html", context)


def close_dialog(
    request: MemberRequest,
    outcome: str,
    server: Server | None = None,
    level: int = messages.SUCCESS,
) -> HttpResponse:
    """End a dialog: the page behind it is loaded again, and tells the outcome."""
    messages.add_message(request, level, outcome)
    if request.htmx and request.htmx.current_url_abs_path != request.path:
        return HttpResponseClientRefresh()
    place = ("tools:server", server.slug) if server else ("connections:list",)
    return redirect_page(request, *place)
