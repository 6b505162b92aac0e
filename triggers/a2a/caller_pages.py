"""A channel's outside callers, for its owner. Admins have the same in the console."""

from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRedirect

from accounts.access import MemberRequest, access
from triggers.a2a.outside_callers import forget_caller
from triggers.models import Trigger
from triggers.pages.views import PAGE_SIZE


@require_safe
def callers(request: MemberRequest, slug: str) -> HttpResponse:
    trigger = _own_channel(request, slug)
    known = trigger.outside_callers.select_related("member__user")
    known = known.prefetch_related("member__connections__server")
    page = Paginator(known, PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "triggers/a2a/callers.html", {"trigger": trigger, "page": page})


def forget(request: MemberRequest, slug: str, pk: UUID) -> HttpResponse:
    caller = get_object_or_404(_own_channel(request, slug).outside_callers, pk=pk)
    if request.method != "POST":
        return render(request, "triggers/a2a/forget.html", {"caller": caller})
    name = str(caller)
    forget_caller(request.member, caller)
    messages.success(request, f"Forgot {name}.")
    return HttpResponseClientRedirect(reverse("a2a:callers", args=[slug]))


def _own_channel(request: MemberRequest, slug: str) -> Trigger:
    return access(Trigger, request.member, slug=slug, kind="a2a", owner=request.member)
