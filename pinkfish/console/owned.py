"""What the admins of things with an owner have in common."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.urls import reverse
from django.utils.html import format_html
from django.utils.http import urlencode

from accounts.access import MemberRequest
from accounts.hand_over import can_be_handed_over
from accounts.models import Shareable
from pinkfish.console.base import Button, ConsoleAdmin, admin_url, badge


class OwnedAdmin(ConsoleAdmin):
    """For a `Shareable`. The Sharing overview and hand-over find such a model by themselves."""

    search_fields: tuple[str, ...] = ("name", "slug", "owner__user__email", "owner__user__name")

    def get_queryset(self, request: MemberRequest) -> QuerySet[Any]:
        return super().get_queryset(request).select_related("owner__user")

    @admin.display(description="owner", ordering="owner__user__email")
    def owned_by(self, obj: Shareable) -> str:
        if obj.owner is None:
            return "The organization"
        if obj.owner.is_active:
            return obj.owner.email
        return format_html("<span>{} {}</span>", obj.owner.email, badge("Deactivated", "warning"))

    def buttons(self, request: MemberRequest, obj: Any) -> list[Button]:
        query = urlencode({"kind": self.opts.model_name, "q": obj.slug})
        buttons = [Button("Shares", f"{reverse('admin:sharing')}?{query}")]
        if can_be_handed_over(type(obj)) and obj.owner and not obj.owner.is_active:
            buttons.append(Button("Hand over", admin_url(obj.owner, "hand_over")))
        return buttons + super().buttons(request, obj)
