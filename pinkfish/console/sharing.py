"""Who can do what, over every kind of shareable thing. An admin revokes here, but never grants."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from accounts.access import MemberRequest
from accounts.change_impact import Breakage, impact_of, impact_of_unsharing
from accounts.models import Level, Member, Organization, Shareable, Team
from accounts.models.shareable import shareable_kinds
from accounts.sharing import Audience, shares_of, unshare
from connections.models import Connection
from connections.models.connection import NarrowShare
from connections.narrow_shares import end_narrow_share, narrow_shares_to
from pinkfish.console.base import NavigationEntry, confirmation_page, member_label, site

PER_PAGE = 50


@dataclass(frozen=True)
class ShareRow:
    who: str
    terms: str
    revoke_url: str


class SharingFilter(forms.Form):
    q = forms.CharField(required=False, max_length=200)
    kind = forms.ChoiceField(required=False)
    member = forms.ChoiceField(required=False)

    def __init__(self, organization: Organization, data: Any) -> None:
        super().__init__(data)
        self.organization = organization
        members = organization.members.active().by_email()
        self.members = {str(each.pk): each for each in members}
        fields = dict[str, Any](self.fields)
        fields["q"].widget.attrs |= {"placeholder": "Search…", "aria-label": "Search"}
        fields["kind"].widget.attrs["aria-label"] = "Kind"
        fields["member"].widget.attrs["aria-label"] = "Usable by"
        fields["kind"].choices = [("", "Every kind")] + [
            (name, str(model._meta.verbose_name_plural).capitalize())
            for name, model in shareable_kinds().items()
        ]
        fields["member"].choices = [("", "Usable by anyone")] + [
            (pk, member_label(each)) for pk, each in self.members.items()
        ]

    def matches(self) -> list[Shareable]:
        if not self.is_valid():
            return []
        text, kind = self.cleaned_data["q"], self.cleaned_data["kind"]
        member = self.members.get(self.cleaned_data["member"])
        found: list[Shareable] = []
        for model in [shareable_kinds()[kind]] if kind else shareable_kinds().values():
            targets = model.objects.filter(
                Q(name__icontains=text) | Q(slug=text) | Q(owner__user__email__icontains=text),
                organization=self.organization,
            )
            if member:
                usable = Q(pk__in=model.objects.restrict(member))
                if model is Connection:
                    usable |= Q(pk__in=narrow_shares_to(member).values("connection"))
                targets = targets.filter(usable)
            found += targets.select_related("owner__user").order_by("name", "pk")
        return found


def _audience_label(audience: Audience) -> str:
    if isinstance(audience, Member):
        return member_label(audience)
    return f"{audience} (team)" if isinstance(audience, Team) else "The whole organization"


def _narrow_terms(share: NarrowShare) -> str:
    through = [f"only through {share.through_name}"] if share.through else []
    until = [f"{'ended' if share.has_ended else 'until'} {share.until}"] if share.until else []
    return ", ".join(["Run", *through, *until])


def _share_rows(organization: Organization, targets: list[Shareable]) -> dict[UUID, list[ShareRow]]:
    """The shares of `targets`, in two queries a kind."""
    groups: list[Team | Organization] = [organization, *organization.teams.all()]
    holders: dict[str, dict[int, Audience]] = {
        "group": {each.group_id: each for each in groups},
        "user": {each.user_id: each for each in organization.members.select_related("user")},
    }
    ids, lines = [each.pk for each in targets], defaultdict(list)
    for kind, model in shareable_kinds().items():
        levels = {model.codename(level): level.label for level in Level}
        user_grants, group_grants = model.grant_models()
        for holder, grants in (("group", group_grants), ("user", user_grants)):
            held = grants.objects.filter(content_object__in=ids).order_by(holder)
            for pk, held_by, codename in held.values_list(
                "content_object", holder, "permission__codename"
            ):
                audience = holders[holder][held_by]
                url = reverse("admin:revoke_share", args=[kind, pk, audience.pk])
                lines[pk].append(ShareRow(_audience_label(audience), levels[codename], url))
    narrow = NarrowShare.objects.filter(connection__in=ids)
    for share in narrow.select_related("member__user", "team", "connection__organization"):
        url = reverse("admin:revoke_narrow_share", args=[share.pk])
        lines[share.connection_id].append(
            ShareRow(_audience_label(share.audience), _narrow_terms(share), url)
        )
    return lines


@site.page("sharing/", "sharing", NavigationEntry("Oversight", 10, "Sharing", "shield"))
def overview(request: MemberRequest) -> HttpResponse:
    organization = request.member.organization
    form = SharingFilter(organization, request.GET)
    page = Paginator(form.matches(), PER_PAGE).get_page(request.GET.get("page"))
    lines = _share_rows(organization, list(page))
    rows = [(each, each._meta.verbose_name, lines[each.pk]) for each in page]
    return site.render(
        request, "console/sharing.html", title="Sharing", form=form, page=page, rows=rows
    )


@site.page("sharing/<slug:kind>/<uuid:pk>/revoke/<uuid:audience_id>/", "revoke_share")
def revoke_share(request: MemberRequest, kind: str, pk: UUID, audience_id: UUID) -> HttpResponse:
    if kind not in shareable_kinds():
        raise Http404
    target = get_object_or_404(
        shareable_kinds()[kind], pk=pk, organization=request.member.organization_id
    )
    audiences = {each.audience.pk: each.audience for each in shares_of(target)}
    if (audience := audiences.get(audience_id)) is None:
        raise Http404
    if request.method != "POST":
        breakages = impact_of_unsharing(request.member, target, audience)
        return _confirm_revoking(request, target, audience, breakages)
    unshare(request.member, target, audience)
    return _revoked(request, target)


@site.page("sharing/narrow/<uuid:pk>/revoke/", "revoke_narrow_share")
def revoke_narrow_share(request: MemberRequest, pk: UUID) -> HttpResponse:
    actor = request.member
    share = get_object_or_404(NarrowShare, pk=pk, connection__organization=actor.organization_id)
    if request.method != "POST":
        breakages = impact_of(actor, lambda: end_narrow_share(actor, share))
        return _confirm_revoking(request, share.connection, share.audience, breakages)
    end_narrow_share(actor, share)
    return _revoked(request, share.connection)


def _overview_url(request: MemberRequest) -> str:
    """With the filters that the Revoke link carried along."""
    return f"{reverse('admin:sharing')}?{request.GET.urlencode()}"


def _confirm_revoking(
    request: MemberRequest, target: Shareable, audience: Audience, breakages: list[Breakage]
) -> HttpResponse:
    explanation = (
        f"{_audience_label(audience)} loses this share from the next call on. "
        f"Only someone who manages the {target._meta.verbose_name} can share it again."
    )
    title = f"Revoke this share of “{target}”?"
    return confirmation_page(
        request, title, explanation, "Revoke", _overview_url(request), breakages=breakages
    )


def _revoked(request: MemberRequest, target: Shareable) -> HttpResponse:
    messages.success(request, f"Revoked a share of “{target}”.")
    return redirect(_overview_url(request))
