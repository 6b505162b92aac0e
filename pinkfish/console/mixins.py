"""The owner column and the off switch, which several admin classes share."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin, messages
from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html
from django.utils.http import urlencode

from accounts.access import MemberRequest
from accounts.models import Member, Shareable
from pinkfish.console.base import Button, ConsoleAdmin, FixedChoiceFilter, admin_url, badge


class OwnerFilter(FixedChoiceFilter):
    title = parameter_name = "owner"
    options = {
        "active": ("Active", Q(owner__is_active=True)),
        "deactivated": ("Deactivated", Q(owner__is_active=False)),
    }


class OwnedAdmin(ConsoleAdmin):
    """For a `Shareable`. The Sharing overview and hand-over find such a model by themselves."""

    search_fields: tuple[str, ...] = ("name", "slug", "owner__user__email", "owner__user__name")
    list_select_related: tuple[str, ...] = ("owner__user",)
    list_filter: tuple[Any, ...] = (OwnerFilter,)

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
        if obj.CAN_CHANGE_OWNER and obj.owner and not obj.owner.is_active:
            buttons.append(Button("Hand over", admin_url(obj.owner, "hand_over")))
        return buttons + super().buttons(request, obj)


class SwitchFilter(FixedChoiceFilter):
    title = parameter_name = "switch"
    options = {"on": ("On", Q(enabled=True)), "off": ("Off", Q(enabled=False))}


class SwitchableAdmin(ConsoleAdmin):
    """For a model with an `enabled` field."""

    actions: tuple[str, ...] = ("switch_on", "switch_off")
    object_posts = ("on", "off")
    # The named action that sets `enabled` and writes the audit row.
    switch: Callable[[Member, Any, bool], object]

    @admin.display(description="switch", ordering="enabled")
    def switch_state(self, obj: Any) -> str:
        return badge("On", "success") if obj.enabled else badge("Off", "error")

    def buttons(self, request: MemberRequest, obj: Any) -> list[Button]:
        if obj.enabled:
            return [Button("Switch off", admin_url(obj, "off"), posts=True, style="danger")]
        return [Button("Switch on", admin_url(obj, "on"), posts=True)]

    def on(self, request: MemberRequest, obj: Any) -> HttpResponse:
        self._switch_all(request, [obj], enabled=True)
        return redirect(admin_url(obj))

    def off(self, request: MemberRequest, obj: Any) -> HttpResponse:
        self._switch_all(request, [obj], enabled=False)
        return redirect(admin_url(obj))

    @admin.action(description="Switch on")
    def switch_on(self, request: MemberRequest, chosen: QuerySet[Any]) -> None:
        self._switch_all(request, list(chosen), enabled=True)

    @admin.action(description="Switch off")
    def switch_off(self, request: MemberRequest, chosen: QuerySet[Any]) -> None:
        self._switch_all(request, list(chosen), enabled=False)

    def describe_selection(self, chosen: list[Any]) -> str:
        many = f"{len(chosen)} {self.opts.verbose_name_plural}"
        return f"“{chosen[0]}”" if len(chosen) == 1 else many

    @transaction.atomic
    def _switch_all(self, request: MemberRequest, chosen: list[Any], *, enabled: bool) -> None:
        for each in chosen:
            self.switch(request.member, each, enabled)
        messages.success(
            request, f"Switched {'on' if enabled else 'off'} {self.describe_selection(chosen)}."
        )
