from copy import copy
from functools import partial

from django.contrib import messages
from django.db import transaction
from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST

from accounts.access import MemberRequest, access
from accounts.change_impact import impact_of, impact_of_deleting
from accounts.models import Level, Member
from accounts.sharing import is_admin_or_manager
from connections import catalog
from connections.models import ApiDescription, Connection, Server
from connections.servers import add_server, change_server, delete_server, set_organization_account
from connections.views import close_dialog, connection_rows
from core.db.fields import storable
from core.web.links import redirect_page
from core.web.stale_saves import fingerprint, guard_edit, require_unchanged
from tools.models import Approval, ServerTool
from tools.servers.forms import ApiServerForm, NewServerForm, ServerForm
from tools.servers.sync import request_sync
from tools.tool_settings import change_tool_setting


def server_list(request: MemberRequest) -> HttpResponse:
    member = request.member
    servers = Server.objects.restrict(member).annotate(
        tool_count=Count("tools", filter=Q(tools__listed=True, tools__enabled=True))
    )
    if search := request.GET.get("q", "").replace("\0", "").strip():
        named = Q(name__icontains=search.replace(" ", "_")) | Q(title__icontains=search)
        tools = ServerTool.objects.filter(named, server=OuterRef("pk"), listed=True, enabled=True)
        described = Q(name__icontains=search) | Q(description__icontains=search)
        servers = servers.filter(described | Exists(tools))
    usable = Connection.objects.restrict(member).select_related("server")
    context = {
        "servers": servers.order_by("name"),
        "search": search,
        "connected": {each.server_id for each in usable if not each.needs_reconnect},
        "to_renew": {each.server_id for each in usable if each.needs_reconnect},
    }
    return render(request, "tools/servers.html", context)


def server_detail(request: MemberRequest, slug: str) -> HttpResponse:
    member = request.member
    server = access(Server, member, slug=slug)
    connections = connection_rows(member, server.connections.all())
    tools = list(_listed_tools(server).prefetch_related("approvers__user"))
    is_shared = server.user_grants.exists() or server.group_grants.exists()
    on = [tool for tool in tools if tool.enabled]
    context = {
        "server": server,
        "tools": tools,
        "groups": {
            "Ask first": [tool for tool in on if tool.approval != Approval.NONE],
            "Run without asking": [tool for tool in on if tool.approval == Approval.NONE],
            "Switched off": [tool for tool in tools if not tool.enabled],
        }.items(),
        "seen": fingerprint(_shown_settings(tools)) if member.is_admin else "",
        "is_private": server.owner_id == member.pk and not is_shared,
        "connections": connections,
        "may_change": is_admin_or_manager(member, server),
        "may_share": server.allows(member, Level.MANAGE),
        "candidates": [each for each in connections if each.may_manage and each.for_everyone],
        "vendor": catalog.vendor_with_url(server.url),
    }
    if server.openapi:
        stored = ApiDescription.objects.filter(server=server)
        context["left_out"] = stored.values_list("left_out", flat=True).first()
    return render(request, "tools/server.html", context)


def add(request: MemberRequest) -> HttpResponse:
    form = NewServerForm(request.POST or None, instance=_new_server(request.member))
    if form.is_valid():
        return _add_and_redirect(request, form.instance, form.cleaned_data["for_everyone"])
    added = Server.objects.restrict(request.member).values_list("url", flat=True)
    context = {"form": form, "vendors": catalog.vendors(), "added": set(added)}
    return render(request, "tools/add_server.html", context)


def add_vendor(request: MemberRequest, vendor_slug: str) -> HttpResponse:
    vendor = next((each for each in catalog.vendors() if each.slug == vendor_slug), None)
    if vendor is None:
        raise Http404
    existing = Server.objects.restrict(request.member).filter(url=vendor.url).first()
    if request.method != "POST":
        return render(request, "tools/vendor.html", {"vendor": vendor, "existing": existing})
    if existing:
        return redirect("tools:server", existing.slug)
    fields = {name: getattr(vendor, name) for name in ("name", "description", "url", "auth")}
    return _add_and_redirect(request, _new_server(request.member, **fields))


def edit(request: MemberRequest, slug: str) -> HttpResponse:
    server = changeable_server(request.member, slug)
    form_class = ApiServerForm if server.openapi else ServerForm
    form = form_class(request.POST or None, instance=copy(server))
    guard_edit(form)
    context = {"server": server, "form": form}
    if not form.is_valid():
        return render(request, "tools/edit_server.html", context)
    change = partial(change_server, request.member, form.instance)
    moves = form.instance.address != server.address
    if moves and "confirmed" not in request.POST and server.connections.exists():
        warning = {"moves": True, "breakages": impact_of(request.member, change)}
        return render(request, "tools/edit_server.html", context | warning)
    change()
    if moves:
        request_sync(server)
    return close_dialog(request, "Saved.", server)


def delete(request: MemberRequest, slug: str) -> HttpResponse:
    server = changeable_server(request.member, slug)
    if request.method != "POST":
        context = {"server": server, "breakages": impact_of_deleting(request.member, server)}
        return render(request, "tools/delete_server.html", context)
    delete_server(request.member, server)
    messages.success(request, f"“{server.name}” is deleted.")
    return redirect_page(request, "tools:servers")


@require_POST
def set_approvals(request: MemberRequest, slug: str) -> HttpResponse:
    server = access(Server, request.member, slug=slug)
    if not request.member.is_admin:
        raise Http404
    names, approval = set(request.POST.getlist("tool")), request.POST.get("approval")
    with transaction.atomic():
        tools = [tool for tool in _listed_tools(server).select_for_update() if tool.name in names]
        if not tools or approval not in (Approval.NONE, Approval.REQUIRED):
            return close_dialog(request, "Tick the tools to change.", server, messages.ERROR)
        require_unchanged(request.POST, _shown_settings(tools))
        for tool in tools:
            keeps_link = (approval, tool.approval) == (Approval.REQUIRED, Approval.PUBLIC)
            change_tool_setting(
                request.member, tool, approval=tool.approval if keeps_link else approval
            )
    effect = "run without asking" if approval == Approval.NONE else "ask first"
    return close_dialog(request, f"{len(tools)} tool{pluralize(tools)} will {effect}.", server)


@require_POST
def sync(request: MemberRequest, slug: str) -> HttpResponse:
    request_sync(access(Server, request.member, slug=slug))
    return redirect("tools:server", slug)


@require_POST
def organization_account(request: MemberRequest, slug: str) -> HttpResponse:
    server = changeable_server(request.member, slug)
    require_unchanged(request.POST, {"organization_account": server.organization_account_id})
    chosen = storable(request.POST.get("connection", ""))
    connection = access(Connection, request.member, Level.MANAGE, slug=chosen) if chosen else None
    set_organization_account(request.member, server, connection)
    outcome = f"Everyone now uses “{connection}”." if connection else "Everyone uses their own."
    return close_dialog(request, outcome, server)


def _listed_tools(server: Server) -> QuerySet[ServerTool]:
    return server.tools.filter(listed=True).defer("input_schema", "output_schema", "operation")


def _shown_settings(tools: list[ServerTool]) -> dict[str, str]:
    return {
        f"setting of {tool.name}": f"{tool.approval} {tool.set_by} {tool.rule}" for tool in tools
    }


def changeable_server(member: Member, slug: str) -> Server:
    server = access(Server, member, slug=slug)
    if not is_admin_or_manager(member, server):
        raise Http404
    return server


def _new_server(member: Member, **fields: str) -> Server:
    return Server(organization=member.organization, owner=member, **fields)


def _add_and_redirect(
    request: MemberRequest, server: Server, for_everyone: bool = False
) -> HttpResponse:
    request_sync(add_server(request.member, server, for_everyone=for_everyone))
    return redirect("tools:server", server.slug)
