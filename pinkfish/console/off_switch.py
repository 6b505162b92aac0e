"""The off switch, for any model with an `enabled` field."""

from typing import Any

from django.contrib import admin, messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect

from accounts.access import MemberRequest
from accounts.models import Member
from pinkfish.console.base import Button, ConsoleAdmin, admin_url, badge


class SwitchableAdmin(ConsoleAdmin):
    actions: tuple[str, ...] = ("switch_on", "switch_off")
    object_posts = ("on", "off")

    def switch(self, actor: Member, obj: Any, enabled: bool) -> None:
        raise NotImplementedError("Call the named action, which writes the audit row.")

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

    def name_all(self, chosen: list[Any]) -> str:
        many = f"{len(chosen)} {self.opts.verbose_name_plural}"
        return f"“{chosen[0]}”" if len(chosen) == 1 else many

    @transaction.atomic
    def _switch_all(self, request: MemberRequest, chosen: list[Any], *, enabled: bool) -> None:
        for each in chosen:
            self.switch(request.member, each, enabled)
        messages.success(request, f"Switched {'on' if enabled else 'off'} {self.name_all(chosen)}.")
