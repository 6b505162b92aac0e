from typing import Any

from django import forms

from accounts.models import Level, Member, Organization, Shareable
from accounts.sharing import Audience, share, shares_of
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
        groups: dict[str, list[Audience]] = {
            "Organization": [organization],
            "Teams": list(organization.teams.order_by("name")),
            "People": list(organization.members.active().exclude(pk=target.owner_id).by_email()),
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
