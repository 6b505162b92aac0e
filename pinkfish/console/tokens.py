from django.contrib import admin, messages
from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.utils import timezone

from accounts.access import MemberRequest
from accounts.models.tokens import Token
from accounts.tokens import revoke_token
from gateway.templatetags.tool_sets import describe_limit
from pinkfish.console.base import (
    Button,
    ConsoleAdmin,
    FixedChoiceFilter,
    NavigationEntry,
    admin_url,
    badge,
    column,
    confirmation_page,
)


class StatusFilter(FixedChoiceFilter):
    title = parameter_name = "status"
    options = {
        "live": ("Live", Q(revoked_at=None, expires_at__gt=Now())),
        "ended": ("Revoked or expired", Q(revoked_at__isnull=False) | Q(expires_at__lte=Now())),
    }


class KindFilter(FixedChoiceFilter):
    title = parameter_name = "kind"
    options = {
        "client": ("Connected client", Q(consent__isnull=False)),
        "token": ("Token", Q(consent__isnull=True)),
    }


@admin.register(Token)
class TokenAdmin(ConsoleAdmin):
    route = "tokens"
    navigation = NavigationEntry("People", 35, "Tokens", "key")
    intro = "The tokens that members have made, and the clients that they have connected."
    when_empty = "Members make their own, under Tokens in their menu."
    organization_path = "member__organization"
    object_pages = ("revoke",)
    actions = ("revoke_all",)
    list_display = ("name", "holder", "kind", "scope", "limit", "status", "last_used", "expires")
    list_filter = ("scope", KindFilter, StatusFilter)
    link_lookups = ("member",)
    search_fields = ("name", "member__user__email", "member__user__name")
    fields = ("holder", "kind", "returns_to", "scope", "limit", "status", "last_used", "expires")
    list_select_related = ("member__user", "consent")
    holder = column("member", "member__user__email")
    last_used = column("last used", "last_used_at", empty="Never")
    expires = column("expires", "expires_at")

    def kind(self, token: Token) -> str:
        return "Connected client" if hasattr(token, "consent") else "Token"

    def returns_to(self, token: Token) -> str:
        return token.consent.redirect_uri if hasattr(token, "consent") else "-"

    def limit(self, token: Token) -> str:
        return describe_limit(token) or "-"

    def status(self, token: Token) -> str:
        if token.revoked_at:
            return badge("Revoked")
        return badge("Live", "success") if token.expires_at > timezone.now() else badge("Expired")

    def buttons(self, request: MemberRequest, obj: Token) -> list[Button]:
        return (
            [] if obj.revoked_at else [Button("Revoke", admin_url(obj, "revoke"), style="danger")]
        )

    def revoke(self, request: MemberRequest, token: Token) -> HttpResponse:
        if request.method != "POST":
            title = f"Revoke “{token}” of {token.member}?"
            explanation = "Whatever uses it stops working at once."
            return confirmation_page(request, title, explanation, "Revoke", admin_url(token))
        self.revoke_all(request, Token.objects.filter(pk=token.pk))
        return redirect(self.list_url)

    @admin.action(description="Revoke")
    @transaction.atomic
    def revoke_all(self, request: MemberRequest, chosen: QuerySet[Token]) -> None:
        for token in chosen:
            revoke_token(request.member, token)
        messages.success(request, f"Revoked {len(chosen)} token{pluralize(len(chosen))}.")
