from collections.abc import Collection
from typing import Any

from django import forms
from django.conf import settings

from accounts.models import Level, Member
from core.errors import Refused
from core.schemas.validation import schema_errors
from runs.models import Surface
from triggers.email.addresses import address_of, issue_address, parse_allowed_sender
from triggers.email.delivery import INPUTS, run_inputs
from triggers.email.models import Mailbox
from triggers.email.reading import Mail
from triggers.firing.inputs import filter_declared_inputs, inputs_of, published_definition
from triggers.firing.start import ATTACHMENTS, file_taker
from triggers.kinds import Kind, SettingsForm, register
from triggers.models import Trigger
from triggers.pages.setting_fields import ListField, message_field
from workflows.definition import FILE_SCHEMAS, Definition

SAMPLE = Mail(
    sender="sender@example.com",
    subject="A test",
    text="This mail tests the trigger.",
    files=[],
    headers={"message-id": "test@example.com"},
    return_path=None,
)


class EmailForm(SettingsForm):
    senders = ListField(
        parse_allowed_sender,
        label="Allowed senders",
        help_text="Addresses or domains, one on each line. Left empty, anyone who knows the "
        "address may write. With a list, mail that cannot be verified as its sender’s is refused.",
    )
    bulk = forms.BooleanField(
        label="Also run on notifications and mail from lists",
        help_text="Automatic replies and bounces never start a run.",
        required=False,
        initial=False,
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if self.trigger.agent_id:
            self.fields["message"] = message_field(
                label="What to do with each mail (optional)",
                help_text="The agent gets this, followed by the mail and its attachments.",
                required=False,
            )


@register
class Email(Kind):
    name = "email"
    label = "Email"
    description = "A secret address. Each mail’s subject, text and attachments start a run."
    surface = Surface.EMAIL
    icon = "inbox"
    form = EmailForm
    panel = "triggers/email/panel.html"

    def panel_context(self, trigger: Trigger, viewer: Member) -> dict[str, Any]:
        return {
            "address": address_of(trigger) if trigger.allows(viewer, Level.MANAGE) else "",
            "by_smtp": bool(settings.PINKFISH_SMTP_PORT),
            "by_service": bool(settings.PINKFISH_INBOUND_SECRET),
            "mail_inputs": INPUTS,
            "mail_inputs_taken": filter_declared_inputs(trigger, dict.fromkeys(INPUTS)),
        }

    def caller_inputs(self, trigger: Trigger, declared: Collection[str]) -> Collection[str]:
        taker = file_taker(Definition(inputs=dict(inputs_of(trigger))))
        return [name for name in declared if name in (*INPUTS, taker) or trigger.agent_id]

    def names_its_callers(self, trigger: Trigger) -> bool:
        return bool(trigger.settings.get("senders"))

    def sample_inputs(self, trigger: Trigger) -> dict[str, Any]:
        return run_inputs(trigger, SAMPLE)[0]

    def check(self, trigger: Trigger) -> None:
        if not trigger.workflow:
            return
        for name, schema in published_definition(trigger).inputs.items():
            if (
                name == file_taker(published_definition(trigger))
                and str(schema.get("type")) in FILE_SCHEMAS
            ):
                continue
            if name not in INPUTS and "default" not in schema:
                raise Refused(
                    f"A mail cannot supply the input “{name}”. Give that a default, "
                    f"or rename it to one of: {', '.join(INPUTS)}."
                )
            value, kind = ([], "a list") if name == ATTACHMENTS else ("", "text")
            if name in INPUTS and any(f.validator == "type" for f in schema_errors(value, schema)):
                raise Refused(f"A mail’s “{name}” is {kind}. Declare the input as that.")

    def changed(self, trigger: Trigger) -> None:
        """A trigger that was handed over gets an address that its former creator does not know."""
        if not Mailbox.objects.filter(trigger=trigger, made_for=trigger.creator).exists():
            issue_address(trigger)
