"""What the editors of agents and of workflows answer alike."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django_htmx.http import trigger_client_event
from pydantic import TypeAdapter, ValidationError

from accounts.access import MemberRequest
from accounts.change_impact import impact_of_deleting
from accounts.models import Member
from agents.editor.drafts import NOT_UNDERSTOOD
from agents.editor.frame import draft_parts, standing
from agents.publishing import lock_draft
from core.errors import Refused
from core.web.links import leave_for
from core.web.stale_saves import StaleEdit, require_seen
from workflows.targets import Target

VERSIONS_A_PAGE = 25

C = TypeVar("C")
T = TypeVar("T", bound=Target)


def read_change(request: MemberRequest, changes: TypeAdapter[C]) -> C:
    try:
        return changes.validate_json(request.body)
    except ValidationError as error:
        raise Refused(NOT_UNDERSTOOD) from error


def announce_overtaken(error: StaleEdit) -> HttpResponse:
    return HttpResponse(str(error), status=412, content_type="text/plain; charset=utf-8")


def publish_seen(
    request: MemberRequest, target: Target, publish: Callable[[], object], prefix: str = ""
) -> HttpResponse:
    """Call `publish`, which returns the live version, unless the page has not seen the draft."""
    try:
        with transaction.atomic():
            lock_draft(target)
            require_seen(request.POST, draft_parts(target))
            text = f"{prefix}{publish()} is live."
    except StaleEdit as error:
        return announce_overtaken(error)
    response = HttpResponse(status=204)
    trigger_client_event(response, "toast", {"text": text, "kind": "success"})
    return trigger_client_event(response, "agent-published", standing(target))


def version_history(
    request: MemberRequest, every: QuerySet[Any], what_changed: Callable[[Any, Any], str]
) -> dict[str, Any]:
    """A page of the published versions, each with what it changed."""
    published = every.exclude(number=None).select_related("author__user")
    page = Paginator(published.order_by("-number"), VERSIONS_A_PAGE).get_page(
        request.GET.get("page")
    )
    shown = list(page)
    earlier = [*shown[1:], published.filter(number__lt=shown[-1].number).first()] if shown else []
    rows = [(each, what_changed(before, each)) for each, before in zip(shown, earlier, strict=True)]
    return {"page": page, "rows": rows}


def confirm_or_delete(
    request: MemberRequest, target: T, delete: Callable[[Member, T], None]
) -> HttpResponse:
    kind = target._meta.model_name
    if request.method == "GET":
        context = {str(kind): target, "breakages": impact_of_deleting(request.member, target)}
        return render(request, f"{kind}s/delete.html", context)
    delete(request.member, target)
    messages.success(request, f"“{target}” was deleted.")
    return leave_for(request, f"{kind}s:list")
