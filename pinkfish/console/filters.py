"""List filters whose choices come from the current organization alone."""

from typing import Any, ClassVar

from django.contrib.admin import SimpleListFilter
from django.db.models import Q, QuerySet

from accounts.access import MemberRequest


class FixedChoiceFilter(SimpleListFilter):
    """A filter with fixed options: value -> (label, condition)."""

    options: ClassVar[dict[str, tuple[str, Q]]]

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[str, str]]:
        return [(value, label) for value, (label, _) in self.options.items()]

    def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not (value := self.value()):
            return queryset
        return queryset.filter(self.options[value][1]) if value in self.options else queryset.none()


class SwitchFilter(FixedChoiceFilter):
    title = parameter_name = "switch"
    options = {"on": ("On", Q(enabled=True)), "off": ("Off", Q(enabled=False))}


class ServerFilter(SimpleListFilter):
    title = parameter_name = "server"

    def lookups(self, request: MemberRequest, model_admin: Any) -> list[tuple[str, str]]:  # type: ignore[override]
        return list(request.member.organization.servers.values_list("slug", "name"))

    def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(server__slug=self.value()) if self.value() else queryset


class OwnerFilter(FixedChoiceFilter):
    title = parameter_name = "owner"
    options = {
        "active": ("Active", Q(owner__is_active=True)),
        "deactivated": ("Deactivated", Q(owner__is_active=False)),
    }
