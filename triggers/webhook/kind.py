"""Requests to copy, made from the declared inputs."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from django import forms
from django.template.loader import render_to_string
from django.utils.html import escape
from django.utils.text import capfirst
from standardwebhooks import Webhook as Signer
from standardwebhooks.webhooks import EmptyWebhookSecretError

from accounts.models import Member
from core.errors import Refused
from core.json_values import as_text
from core.web.uploads import MULTIPART
from runs.models import Surface
from triggers.callers.keys import form_key
from triggers.firing.inputs import inputs_of
from triggers.kinds import Kind, Secret, SettingsForm, register
from triggers.models import Trigger
from workflows.definition import FILE_SCHEMAS, Definition

NUMBERS = {"integer": ' type="number"', "number": ' type="number" step="any"'}
SAMPLES = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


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
        address = trigger.public_url("webhook:deliver")
        inputs = inputs_of(trigger)
        # Others could fire it with this, so they get it only by making a new key, which is audited.
        key = form_key(trigger) if viewer.pk == trigger.owner_id else ""
        return {
            "address": address,
            "is_signed": "signing_secret" in trigger.secrets(),
            "curl": _curl_example(address, inputs),
            "html_form": key and _form_example(address, inputs, key),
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


def _curl_example(address: str, inputs: Mapping[str, Any]) -> str:
    body = {name: _sample(schema) for name, schema in inputs.items()}
    if files := Definition(inputs=dict(inputs)).file_inputs:
        parts = (f"{name}={'@file.pdf' if name in files else as_text(body[name])}" for name in body)
        fields = " ".join(f"-F {shlex.quote(each)}" for each in parts)
        return f'curl {address} \\\n  -H "Authorization: Bearer $KEY" \\\n  {fields}'
    return (
        f"curl {address} \\\n"
        '  -H "Authorization: Bearer $KEY" -H "Content-Type: application/json" \\\n'
        f"  -d {shlex.quote(json.dumps(body, ensure_ascii=False))}"
    )


def _form_example(address: str, inputs: Mapping[str, Any], key: str) -> str:
    encoding = f' enctype="{MULTIPART}"' if Definition(inputs=dict(inputs)).file_inputs else ""
    lines = [
        f'<form method="post" action="{escape(address)}" accept-charset="utf-8"{encoding}>',
        f'  <input type="hidden" name="_key" value="{escape(key)}">',
        *(
            f"  <p><label>{_form_field(name, schema)}</label></p>"
            for name, schema in inputs.items()
        ),
        "  <button>Send</button>",
        "</form>",
    ]
    return "\n".join(lines)


def _form_field(name: str, schema: Mapping[str, Any]) -> str:
    label = escape(schema.get("title") or capfirst(name.replace("_", " ")))
    named, kind = f'name="{escape(name)}"', str(schema.get("type"))
    if kind == "boolean" and not schema.get("default"):
        return f'<input type="checkbox" {named}> {label}'
    named += "" if "default" in schema else " required"
    if kind in FILE_SCHEMAS:
        return f'{label} <input type="file" {named}{" multiple" * (kind == "files")}>'
    # A checkbox that is left unticked sends nothing, which would mean the default.
    if choices := ["yes", "no"] if kind == "boolean" else schema.get("enum"):
        options = "".join(f"<option>{escape(as_text(each))}</option>" for each in ["", *choices])
        return f"{label} <select {named}>{options}</select>"
    limit = f' maxlength="{schema["maxLength"]}"' if "maxLength" in schema else ""
    return f"{label} <input {named}{NUMBERS.get(kind, limit)}>"


def _sample(schema: Mapping[str, Any]) -> Any:
    if "default" in schema:
        return schema["default"]
    return next(iter(schema.get("enum", [])), SAMPLES.get(str(schema.get("type")), "text"))
