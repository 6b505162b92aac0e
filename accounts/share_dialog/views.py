"""The one Share dialog, which any `Shareable` has, and what higher layers add to it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from django import forms
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect, trigger_client_event

from accounts.access import MemberRequest, access
from accounts.change_impact import impact_of
from accounts.models import Level, Member, Organization, Shareable
from accounts.models.shareable import shareable_kinds
from accounts.sharing import Audience, share, shares_of, unshare
from core.errors import Refused
from core.web.links import refusal_shown_on
from core.web.stale_saves import attach_guard, changed_since


def audience_key(audience: Audience) -> str:
    return f"{audience._meta.model_name}:{audience.pk}"


def audience_name(audience: Audience) -> str:
    if isinstance(audience, Member):
        return f"{audience} ({audience.email})" if audience.user.name else audience.email
    return f"Everyone in {audience}" if isinstance(audience, Organization) else audience.name


class ShareForm(forms.Form):
    """Adds a share. A subclass may offer more terms, which `template_name` then draws."""

    template_name = "sharing/form.html"

    audience = forms.ChoiceField(label="People, team or organization")
    level = forms.ChoiceField(choices=Level.choices)

    def __init__(self, member: Member, target: Shareable, data: Any = None) -> None:
        # The dialog may open over a page that shows the same form, so fields have no ids.
        super().__init__(data, auto_id=False)
        self.member, self.target = member, target
        organization = member.organization
        people = organization.members.active().by_email()
        groups: dict[str, list[Audience]] = {
            "Organization": [organization],
            "Teams": list(organization.teams.order_by("name")),
            "People": [each for each in people if each.pk != target.owner_id],
        }
        self.audiences = {audience_key(each): each for group in groups.values() for each in group}
        self.fields["audience"].choices = [("", "Choose people or a team…")] + [  # type: ignore[attr-defined]
            (title, [(audience_key(each), audience_name(each)) for each in group])
            for title, group in groups.items()
            if group
        ]

    def guard_shares(self) -> None:
        """Adding someone must not undo the level that a colleague has just given them."""
        levels = {audience_key(each.audience): each.level for each in shares_of(self.target)}
        chosen = self.data.get("audience", "")
        theirs: dict[str, None] = {}
        is_unseen = chosen in self.audiences and chosen in changed_since(self.data, levels)
        if is_unseen and levels[chosen] != self.data.get("level"):
            theirs[f"share of {audience_name(self.audiences[chosen])}"] = None
        attach_guard(self, levels, theirs)

    def clean_audience(self) -> Audience:
        return self.audiences[self.cleaned_data["audience"]]

    def save(self) -> None:
        level = Level(self.cleaned_data["level"])
        share(self.member, self.target, self.cleaned_data["audience"], level)


@dataclass(frozen=True)
class Panel:
    """A section below the list of shares. Its template also gets `target` and `request`."""

    template: str
    context: Callable[[Member, Any], dict[str, Any]]


PANELS: dict[type[Shareable], list[Panel]] = defaultdict(list)
FORMS: dict[type[Shareable], type[ShareForm]] = {}


def add_panel(model: type[Shareable], panel: Panel) -> None:
    PANELS[model].append(panel)


def dialog(request: MemberRequest, kind: str, slug: str) -> HttpResponse:
    template = "sharing/dialog.html" if request.htmx else "sharing/page.html"
    return show_shares(request, _managed_target(request, kind, slug), template=template)


def shares(request: MemberRequest, kind: str, slug: str) -> HttpResponse:
    """The dialog's content, which a page may also hold. POST adds a share."""
    target = _managed_target(request, kind, slug)
    if request.method != "POST":
        return show_shares(request, target)
    form = FORMS.get(type(target), ShareForm)(request.member, target, request.POST)
    form.guard_shares()
    if form.is_valid():
        with refusal_shown_on(form):
            form.save()
            return show_shares(request, target)
    return show_shares(request, target, form)


@require_POST
def change(request: MemberRequest, kind: str, slug: str) -> HttpResponse:
    target = _managed_target(request, kind, slug)
    level = request.POST.get("level", "")
    if level not in Level.values:
        raise Refused("A share is either Run or Manage.")
    share(request.member, target, _posted_audience(request, target), Level(level))
    return show_shares(request, target)


@require_POST
def remove(request: MemberRequest, kind: str, slug: str) -> HttpResponse:
    target = _managed_target(request, kind, slug)
    audience = _posted_audience(request, target)
    revoke = partial(unshare, request.member, target, audience)
    return revoke_with_warning(request, target, audience, revoke)


def revoke_with_warning(
    request: MemberRequest, target: Shareable, audience: Audience, revoke: Callable[[], None]
) -> HttpResponse:
    """First say what would break, if anything. The same request with `confirmed` then does it."""
    if "confirmed" not in request.POST and (breakages := impact_of(request.member, revoke)):
        context = {
            "target": target,
            "kind": target._meta.model_name,
            "audience": audience_key(audience),
            "name": audience_name(audience),
            "breakages": breakages,
        }
        return render(request, "sharing/confirm.html", context)
    revoke()
    return show_shares(request, target)


def show_shares(
    request: MemberRequest,
    target: Shareable,
    form: ShareForm | None = None,
    template: str = "sharing/shares.html",
) -> HttpResponse:
    member, model = request.member, type(target)
    if not target.allows(member, Level.MANAGE):
        # They have just given up their own right to be here.
        return HttpResponseClientRedirect("/")
    context = {"target": target, "kind": model._meta.model_name}
    panels = [
        render_to_string(panel.template, context | panel.context(member, target), request)
        for panel in PANELS[model]
    ]
    rows = [
        {"key": audience_key(each.audience), "name": audience_name(each.audience), "share": each}
        for each in shares_of(target)
    ]
    if form is None:
        form = FORMS.get(model, ShareForm)(member, target)
        form.guard_shares()
    response = render(request, template, context | {"form": form, "rows": rows, "panels": panels})
    if request.method == "POST":
        trigger_client_event(response, "shares-changed", {"target": "body"})
    return response


def _managed_target(request: MemberRequest, kind: str, slug: str) -> Shareable:
    if model := shareable_kinds().get(kind):
        return access(model, request.member, Level.MANAGE, slug=slug)
    raise Http404


def _posted_audience(request: MemberRequest, target: Shareable) -> Audience:
    for each in shares_of(target):
        if audience_key(each.audience) == request.POST.get("audience"):
            return each.audience
    raise Refused("That share has been removed already.")
