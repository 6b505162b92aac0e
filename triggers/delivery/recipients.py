"""Whom a trigger sends its output to, as typed on its page or written in a workspace file."""

import re
from typing import Any
from urllib.parse import unquote

from django import forms

from accounts.mail import can_send_mail
from triggers.chat_apps.adapter import APPS
from triggers.chat_apps.models import Bot
from triggers.models import Delivery, Trigger
from triggers.pages.setting_fields import ListField

MAX_RECIPIENTS = 20
MAIL = Delivery.MAIL


class RecipientsField(ListField):
    def __init__(self, way: str, **options: Any) -> None:
        super().__init__(self._read, **options)
        self.way = way

    def _read(self, typed: str) -> str:
        if self.way != MAIL and (
            found := re.search(APPS[self.way].channel_pattern, unquote(typed))
        ):
            return found[1]
        try:
            return str(forms.EmailField().clean(typed)).lower()
        except forms.ValidationError:
            wanted = "an email address" + ("" if self.way == MAIL else " or the link to a channel")
            raise forms.ValidationError(f"“{typed}” is not {wanted}.") from None

    def validate(self, value: list[str]) -> None:
        if len(value) > MAX_RECIPIENTS:
            raise forms.ValidationError(f"Name at most {MAX_RECIPIENTS}.")


class DeliveryForm(forms.Form):
    """A list for each way to send. Its `recipients` become `trigger.deliver_to`."""

    template_name = "triggers/delivery_form.html"

    def __init__(self, data: Any, trigger: Trigger) -> None:
        super().__init__(data, initial=trigger.deliver_to)
        for way in (MAIL, *APPS):
            how = (
                "One address on each line."
                if way == MAIL
                else "On each line a person’s email address, or the link to a channel that the "
                "shared bot is in."
            )
            self.fields[way] = RecipientsField(
                way, label=way_label(way), help_text=f"{how} {missing_setup(trigger, way)}".strip()
            )

    @property
    def recipients(self) -> dict[str, list[str]]:
        return {way: named for way, named in self.cleaned_data.items() if named}

    @property
    def is_in_use(self) -> bool:
        return any(field.value() for field in self)


def way_label(way: str) -> str:
    return APPS[way].label if way in APPS else "Email"


def sending_bot(trigger: Trigger, way: str) -> Bot | None:
    return Bot.objects.filter(
        organization=trigger.organization_id, app_name=way, trigger=None, enabled=True
    ).first()


def missing_setup(trigger: Trigger, way: str) -> str:
    """Why nothing can be sent this way now, or an empty string."""
    if way not in APPS:
        return "" if can_send_mail() else "This Pinkfish cannot send email: no EMAIL_URL is set."
    if sending_bot(trigger, way):
        return ""
    return f"An admin has to install the shared {way_label(way)} bot, and keep it on."
