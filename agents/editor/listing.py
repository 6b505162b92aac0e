"""The agents and workflows that a member's pages list."""

from typing import Any, TypeVar

from django.core.paginator import Paginator
from django.db.models import Exists, OuterRef, Q, QuerySet

from accounts.access import MemberRequest
from accounts.models import Level, Member
from agents.models import Agent
from core.db.fields import storable
from workflows.models import Workflow

PAGE_SIZE = 60

T = TypeVar("T", Agent, Workflow)


def listed(model: type[T], member: Member) -> QuerySet[T]:
    """Those that `member` may Run, each with `is_managed`."""
    managed = model.objects.restrict(member, Level.MANAGE).filter(pk=OuterRef("pk"))
    runnable = model.objects.restrict(member).select_related("owner__user", "published")
    return runnable.annotate(is_managed=Exists(managed))


def search_page(model: type[T], request: MemberRequest) -> dict[str, Any]:
    query = storable(request.GET.get("q", "")).strip()[:100]
    matches = Q(name__icontains=query) | Q(description__icontains=query)
    pages = Paginator(listed(model, request.member).filter(matches), PAGE_SIZE)
    return {"page": pages.get_page(request.GET.get("page")), "query": query}
