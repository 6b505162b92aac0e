"""Finding the runs that a member may see, a page at a time."""

from typing import Any

from django.db.models import Exists, OuterRef, QuerySet, Subquery

from accounts.models import Level, Member
from core.db.paging import PAGE_SIZE, Page, limit_to_page, make_page, newest_first
from runs.models import RUNNABLES, Run


def find_runs(member: Member, cursor: str = "", **filters: Any) -> Page[Run]:
    """`filters` are lookups on `Run`. Any object in them must be of the member's organization.

    Asked for `visible_to` newest first, a database reads the whole organization's runs to find a
    quiet member's few. So candidates come from the narrowest index, and are then checked.
    """
    runs = newest_first(Run.objects.filter(**filters), cursor)
    own = runs.filter(run_as=member)
    chosen = [filters[lookup] for lookup in RUNNABLES if lookup in filters]
    if member.is_admin:
        is_narrowed = chosen or "run_as" in filters
        sources = [runs if is_narrowed else runs.filter(organization=member.organization_id)]
    elif chosen:
        sources = [runs if chosen[0].allows(member, Level.MANAGE) else own]
    else:
        sources = [own, *(_managed_runs(runs, member, lookup) for lookup in RUNNABLES)]
    ids = [pk for source in sources for pk in limit_to_page(source.values_list("pk", flat=True))]
    is_visible = Exists(Run.objects.visible_to(member).filter(pk=OuterRef("pk")))
    found = Run.objects.filter(is_visible, pk__in=ids).select_related("run_as__user")
    return make_page(found.defer("input", "output", "error"))


def _managed_runs(runs: QuerySet[Run], member: Member, lookup: str) -> QuerySet[Run]:
    managed = RUNNABLES[lookup].objects.restrict(member, Level.MANAGE)
    if "__" in lookup:  # only a run's own columns are indexed by time
        return runs.filter(**{f"{lookup}__in": managed})
    # No run older than a full page of any one object's runs can be on the page.
    times = runs.filter(**{lookup: OuterRef("pk")}).values("created_at")
    ends = managed.annotate(end=Subquery(times[PAGE_SIZE : PAGE_SIZE + 1])).values_list("pk", "end")
    floors = dict(ends)
    floor = max(filter(None, floors.values()), default=None)
    runs = runs.filter(**{f"{lookup}__in": list(floors)})
    return runs.filter(created_at__gte=floor) if floor else runs
