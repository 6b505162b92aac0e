"""The front page: what needs an admin's attention. Any topic may add a concern."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.http import HttpResponse

from accounts.access import MemberRequest
from accounts.models import Organization
from pinkfish.console.base import site
from pinkfish.console.site import Place

SHOWN = 5


@dataclass(frozen=True)
class Item:
    """An outline only: never a conversation's content, a run's error or a call's arguments."""

    name: str
    detail: str
    url: str = ""
    time: datetime | None = None


@dataclass(frozen=True)
class Concern:
    """With no items, it is listed among the things that are in order."""

    title: str
    advice: str
    items: Sequence[Item]
    # Where `items` are only the first few.
    total: int | None = None
    url: str = ""

    @property
    def count(self) -> int:
        return self.total or len(self.items)

    @property
    def shown(self) -> Sequence[Item]:
        return self.items[:SHOWN] if self.url else self.items


Check = Callable[[Organization], Concern]
CHECKS: list[Check] = []


def register_concern(check: Check) -> Check:
    CHECKS.append(check)
    return check


@site.page("", "index", Place("", 0, "Overview", "monitor"))
def front_page(request: MemberRequest) -> HttpResponse:
    organization = request.member.organization
    concerns = [check(organization) for check in CHECKS]
    return site.render(
        request,
        "console/front_page.html",
        title="Overview",
        concerns=[each for each in concerns if each.items],
        in_order=[each for each in concerns if not each.items],
        has_model=organization.language_models.exists(),
    )
