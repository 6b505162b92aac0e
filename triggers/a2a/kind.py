from typing import Any

from django import forms

from accounts.models import Member
from core.errors import Refused
from runs.models import Surface
from triggers.a2a.outside_callers import get_or_create_identity
from triggers.kinds import Claims, Kind, SettingsForm, lends_accounts, register
from triggers.models import Trigger


class A2AForm(SettingsForm):
    end_user_connections = forms.BooleanField(
        label="End-user connections",
        help_text="Each caller connects their own accounts, and never uses yours. "
        "This needs verified callers.",
        required=False,
    )


@register
class A2A(Kind):
    name = "a2a"
    label = "A2A"
    description = "Other agents give it tasks over the Agent2Agent protocol."
    surface = Surface.A2A
    icon = "share"
    targets = ("agent",)
    is_channel = True
    attended = True
    has_key = True
    can_verify = True
    form = A2AForm
    panel = "triggers/a2a/panel.html"

    def panel_context(self, trigger: Trigger, viewer: Member) -> dict[str, Any]:
        return {
            "address": trigger.public_url("a2a:rpc"),
            "card_address": trigger.public_url("a2a:card"),
            "caller_count": trigger.outside_callers.count(),
        }

    def lends_accounts(self, trigger: Trigger) -> bool:
        return not trigger.settings.get("end_user_connections")

    def run_as(self, trigger: Trigger, claims: Claims | None) -> Member:
        if lends_accounts(trigger):
            return trigger.creator
        if claims is None:
            raise Refused("This agent needs a verified identity.")
        return get_or_create_identity(trigger, claims)

    def check(self, trigger: Trigger) -> None:
        if not (lends_accounts(trigger) or trigger.identity_provider_id):
            raise Refused(
                "End-user connections need an identity provider. Choose one under Verified callers."
            )

    def changed(self, trigger: Trigger) -> None:
        # They trusted their accounts to the former owner's agent.
        trigger.outside_callers.exclude(member__sponsor=trigger.owner_id).delete()
