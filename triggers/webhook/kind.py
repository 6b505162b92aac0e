from typing import Any

from django import forms
from django.template.loader import render_to_string
from standardwebhooks import Webhook as Signer
from standardwebhooks.webhooks import EmptyWebhookSecretError

from accounts.models import Member
from core.errors import Refused
from core.web.links import public_url
from runs.models import Surface
from triggers.callers.keys import form_key
from triggers.firing.inputs import inputs_of
from triggers.kinds import Kind, Secret, SettingsForm, register
from triggers.models import Trigger
from triggers.webhook.examples import curl_example, form_example


class WebhookSettings(SettingsForm):
    hide_results = forms.BooleanField(
        label="Hide results from callers",
        required=False,
        help_text="They learn only that a run began, as a form’s visitors do.",
    )
    redirect_to = forms.URLField(
        label="After a browser form, go to (optional)",
        required=False,
        max_length=2000,
        assume_scheme="https",
        help_text="Without it, the visitor sees a plain thank-you page.",
    )


@register
class Webhook(Kind):
    name = "webhook"
    label = "Webhook"
    description = "An address that a form, a script or another app posts to, with a key."
    surface = Surface.WEBHOOK
    icon = "link"
    has_key = True
    can_verify = True
    form = WebhookSettings
    secrets = {
        "signing_secret": Secret(
            "Signing secret (optional)",
            "From Stripe, Svix or a sender that follows Standard Webhooks: whsec_… "
            "Each delivery must then be signed, and needs no key.",
            required=False,
        )
    }
    panel = "triggers/webhook/panel.html"

    def panel_context(self, trigger: Trigger, viewer: Member) -> dict[str, Any]:
        address = public_url("webhook:deliver", trigger.organization.slug, trigger.slug)
        inputs = inputs_of(trigger)
        # Others could fire it with this, so they get it only by making a new key, which is audited.
        key = form_key(trigger) if viewer.pk == trigger.owner_id else ""
        return {
            "address": address,
            "is_signed": "signing_secret" in trigger.secrets(),
            "curl": curl_example(address, inputs),
            "html_form": key and form_example(address, inputs, key),
        }

    def key_examples(self, trigger: Trigger) -> str:
        context = self.panel_context(trigger, trigger.creator) | {"trigger": trigger}
        return render_to_string("triggers/webhook/form_example.html", context)

    def check(self, trigger: Trigger) -> None:
        if secret := trigger.secrets().get("signing_secret"):
            try:
                Signer(secret)
            except (ValueError, EmptyWebhookSecretError):
                raise Refused("The signing secret must be whsec_ followed by base64.") from None
