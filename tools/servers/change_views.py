"""The page on which a server's owner and the admins read how it changed its tools."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_GET

from accounts.access import MemberRequest
from accounts.models import Member
from accounts.sharing import is_admin_or_manager
from connections.models import Server
from core.web.stale_saves import require_unchanged
from tools.models import ToolChange
from tools.servers.changes import mark_seen, read_differences, unseen_changes

PAGE_SIZE = 20


def review(request: MemberRequest, slug: str) -> HttpResponse:
    member = request.member
    server = _overseen_server(member, slug)
    if request.method == "POST":
        with transaction.atomic():
            # A sync holds the same lock, so no change is cleared that the page did not know of.
            locked = get_object_or_404(Server.objects.select_for_update(), pk=server.pk)
            require_unchanged(request.POST, {"tools": locked.tools_revision})
            mark_seen(member, server)
        messages.success(request, "Marked as seen.")
        return redirect("tools:tool_changes", slug)
    page = Paginator(_changes(member, server), PAGE_SIZE).get_page(request.GET.get("page"))
    context = {
        "server": server,
        "may_open": server.allows(member),
        "page": page,
        "changes": [(change.tool, *read_differences(change)) for change in page],
    }
    return render(request, "tools/tool_changes.html", context)


@require_GET
def download(request: MemberRequest, slug: str) -> HttpResponse:
    changes = _changes(request.member, _overseen_server(request.member, slug))
    entries = [
        {"tool": change.tool.name, "at": step.at, "part": label, "before": old, "after": new}
        for change in changes.iterator()
        for step in read_differences(change)[1]
        for label, old, new in step.texts()
    ]
    headers = {"Content-Disposition": f'attachment; filename="{slug}-changes.json"'}
    return JsonResponse(entries, safe=False, json_dumps_params={"indent": 2}, headers=headers)


def _overseen_server(member: Member, slug: str) -> Server:
    """An admin needs no share of it, as in the console."""
    server = get_object_or_404(Server, organization=member.organization_id, slug=slug)
    if not is_admin_or_manager(member, server):
        raise Http404
    return server


def _changes(member: Member, server: Server) -> QuerySet[ToolChange]:
    changes = unseen_changes(member).filter(tool__server=server)
    return changes.select_related("tool").order_by("-changed_at", "tool")
