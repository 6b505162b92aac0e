"""Signed deliveries: Standard Webhooks, the same under Svix's header names, and Stripe's."""

import hmac
import re
import time
from collections.abc import Mapping

from django.utils.crypto import constant_time_compare
from standardwebhooks import Webhook as Signer
from standardwebhooks.webhooks import EmptyWebhookSecretError, WebhookVerificationError

from core.json_values import digest
from triggers.callers.admission import HttpRefusal, parse_object

TOLERANCE_SECONDS = 300


def verify_delivery(secret: str, headers: Mapping[str, str], body: bytes) -> str:
    """Return the delivery's id, made only of what is signed, or raise `HttpRefusal`."""
    try:
        if "Stripe-Signature" in headers:
            return _verify_stripe(secret, headers["Stripe-Signature"], body)
        prefix = "webhook" if "webhook-signature" in headers else "svix"
        signed = {
            f"webhook-{part}": headers.get(f"{prefix}-{part}", "")
            for part in ("id", "timestamp", "signature")
        }
        Signer(secret).verify(body, signed, json_parse=False)
    except (WebhookVerificationError, EmptyWebhookSecretError, ValueError) as error:
        raise HttpRefusal(401, f"The signature is not valid: {error}.") from None
    return signed["webhook-id"]


def _verify_stripe(secret: str, header: str, body: bytes) -> str:
    """The header is `t=TIME,v1=HEX`, with a `v1` for each secret that is in use."""
    parts = [each.strip().partition("=") for each in header.split(",")]
    timestamp = next((value for name, _, value in parts if name == "t"), "")
    if not re.fullmatch(r"[0-9]{1,12}", timestamp):
        raise WebhookVerificationError("It has no timestamp")
    expected = hmac.new(secret.encode(), f"{timestamp}.".encode() + body, "sha256").hexdigest()
    if not any(name == "v1" and constant_time_compare(value, expected) for name, _, value in parts):
        raise WebhookVerificationError("No matching signature found")
    if abs(time.time() - int(timestamp)) > TOLERANCE_SECONDS:
        raise WebhookVerificationError("Its timestamp is more than 5 minutes off")
    # A retry is signed afresh, and of its body only the event's id is sure to be the same.
    event = parse_object(body)
    return digest(event.get("id") or event)
