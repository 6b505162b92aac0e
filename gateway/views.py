"""Tools → Gateway: a member's own tokens."""

import uuid
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from accounts.access import MemberRequest
from accounts.models import Member
from accounts.models.tokens import Scope
from accounts.tokens import DEFAULT_DAYS, issue_token, revoke_token
from core.web.links import refusal_shown_on
from gateway.client_settings import client_settings
from gateway.models import GATEWAY, SIDEKICK, ToolSet

ADDRESS_OF_SCOPE: dict[str, str] = {Scope.GATEWAY: GATEWAY, Scope.BUILD: SIDEKICK}


class TokenForm(forms.Form):
    name = forms.CharField(
        max_length=100, widget=forms.TextInput({"placeholder": "Editor on my laptop"})
    )
    scope = forms.ChoiceField(label="For", choices=Scope.choices)
    days = forms.TypedChoiceField(
        label="Expires in",
        choices=[(1, "1 day"), (7, "7 days"), (30, "30 days"), (90, "90 days"), (365, "1 year")],
        coerce=int,
        initial=DEFAULT_DAYS,
    )
    tool_set = forms.ModelChoiceField(
        ToolSet.objects.none(),
        label="Limit to a tool set",
        empty_label="No limit",
        to_field_name="slug",
        required=False,
    )

    def __init__(self, member: Member, data: Any = None, tool_set: str | None = None) -> None:
        super().__init__(data, initial={"tool_set": tool_set})
        if not member.is_admin:
            scope: Any = self.fields["scope"]
            scope.choices = [each for each in Scope.choices if each[0] != Scope.AUDIT]
        field: Any = self.fields["tool_set"]
        field.queryset = ToolSet.objects.restrict(member)
        # A set that has gone since the page was drawn must be an error, not a wider token.
        if not (field.queryset.exists() or self.data.get("tool_set")):
            del self.fields["tool_set"]


@never_cache
def tokens(request: MemberRequest) -> HttpResponse:
    member = request.member
    form, issued, jwt = (
        TokenForm(member, request.POST or None, request.GET.get("tool_set")),
        None,
        "",
    )
    if form.is_valid():
        with refusal_shown_on(form):
            issued, jwt = issue_token(member, member, **form.cleaned_data)
            form = TokenForm(member)
    slug = ADDRESS_OF_SCOPE.get(issued.scope) if issued else None
    context = {
        "form": form,
        "issued": issued,
        "jwt": jwt,
        "is_filled_in": bool(slug),
        "is_for_building": slug == SIDEKICK,
        "address": settings.PINKFISH_URL,
        "clients": client_settings(jwt, slug) if slug else client_settings(""),
        "tokens": member.tokens.filter(revoked_at=None, consent=None),
        "connected": member.tokens.live().exclude(consent=None).select_related("consent"),
        "now": timezone.now(),
    }
    return render(request, "gateway/tokens.html", context)


@require_POST
def revoke(request: MemberRequest, pk: uuid.UUID) -> HttpResponse:
    token = get_object_or_404(request.member.tokens, pk=pk)
    revoke_token(request.member, token)
    messages.success(request, f"“{token}” is revoked.")
    return redirect("gateway:tokens")
