"""Mail that a mail service posts to its inbound webhook, as django-anymail reads it."""

import json
from collections.abc import Iterator
from dataclasses import replace
from email.utils import getaddresses
from io import BytesIO
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, SuspiciousOperation
from django.http import Http404, HttpRequest, QueryDict
from django.http.multipartparser import MultiPartParser, MultiPartParserError
from django.utils.crypto import constant_time_compare
from django.utils.module_loading import import_string

from core.errors import Overloaded, Refused
from triggers.callers.admission import HttpRefusal, read_body
from triggers.email.addresses import find_trigger_by_address
from triggers.email.charsets import decode_text, decode_unlabelled, relabel_header
from triggers.email.delivery import MailDeferred, deliver
from triggers.email.reading import (
    MAX_HEADER_CHARACTERS,
    MAX_MAIL_BYTES,
    Mail,
    mail_from_message,
    parse_mail,
)
from triggers.email.sender_verification import service_verified_sender
from triggers.firing.start import record_refusal
from triggers.models import Trigger

# Those that post the whole mail. For the others, anymail would make requests of its own.
SERVICES = {
    "mailgun": "anymail.webhooks.mailgun.MailgunInboundWebhookView",
    "mailjet": "anymail.webhooks.mailjet.MailjetInboundWebhookView",
    "postmark": "anymail.webhooks.postmark.PostmarkInboundWebhookView",
    "sendgrid": "anymail.webhooks.sendgrid.SendGridInboundWebhookView",
}
# Services encode a mail anew, and some send its text twice.
MAX_POST_BYTES = 2 * MAX_MAIL_BYTES
MAX_RECIPIENTS = 50

# The field in which each service posts a mail as it was sent, if it is set to.
_RAW_FIELDS = {"mailgun": "body-mime", "postmark": "RawEmail", "sendgrid": "email"}
_JSON_TEXTS = ("TextBody", "HtmlBody", "RawEmail", "Text-part", "Html-part")


def deliver_posted_mail(request: HttpRequest, service: str) -> None:
    """Deliver each mail in the post. Raises `HttpRefusal` for a bad post or a deferred mail."""
    deferred = None
    messages, raw = _read_post(request, service)
    for message in messages:
        for trigger in _recipients(message):
            try:
                mail = _read_mail(message, raw)
            except Refused as refusal:
                record_refusal(trigger, str(refusal))
                continue
            is_vouched_for = service_verified_sender(service, request.POST, message, mail.sender)
            try:
                deliver(trigger, replace(mail, is_vouched_for=is_vouched_for))
            except MailDeferred as refusal:
                deferred = refusal
            except Refused:
                pass  # The history has the reason, and posting again would not help.
    # SendGrid drops a mail that gets any 4xx, and tells nobody.
    if deferred and isinstance(deferred.__cause__, Overloaded) and service != "sendgrid":
        raise HttpRefusal(Overloaded.status, str(deferred), Overloaded.headers)
    if deferred:
        raise HttpRefusal(503, str(deferred), {"Retry-After": "60"})


def _read_post(request: HttpRequest, service: str) -> tuple[list[Any], bytes]:
    """anymail's messages, and the mail as it was sent if the post has that."""
    # Imported here, since most installs never need it.
    from anymail.exceptions import AnymailError
    from anymail.utils import get_request_basic_auth

    secret, signing_key = settings.PINKFISH_INBOUND_SECRET, settings.PINKFISH_MAILGUN_SIGNING_KEY
    if not secret or service not in SERVICES or (service == "mailgun" and not signing_key):
        raise Http404
    if not constant_time_compare(get_request_basic_auth(request) or "", secret):
        raise HttpRefusal(401, "The secret is missing or wrong.", {"WWW-Authenticate": "Basic"})
    # anymail reads `request.body`, which Django would hold to the size of a form.
    request._body = read_body(request, MAX_POST_BYTES)
    reader = import_string(SERVICES[service])(
        webhook_secret=secret, webhook_signing_key=signing_key
    )
    try:
        reader.run_validators(request)
        recode = _recode_form if service in ("mailgun", "sendgrid") else _recode_json
        raw = recode(request, _RAW_FIELDS.get(service, ""))
        return [event.message for event in reader.parse_events(request)], raw
    except RequestDataTooBig:
        raise HttpRefusal(
            413, "Have the service post attachments as files, not as raw MIME."
        ) from None
    except SuspiciousOperation:
        raise HttpRefusal(401, "The signature is missing or wrong.") from None
    except (
        AnymailError,
        MultiPartParserError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ):
        raise HttpRefusal(400, f"This is not an inbound mail as {service} posts it.") from None


def _recipients(message: Any) -> Iterator[Trigger]:
    """The triggers that the envelope names. To and Cc do not say where a mail was delivered."""
    named = getaddresses([message.envelope_recipient or ""])[:MAX_RECIPIENTS]
    return filter(None, dict.fromkeys(find_trigger_by_address(address) for _, address in named))


def _read_mail(message: Any, raw: bytes) -> Mail:
    if not raw:
        return mail_from_message(message, message.envelope_sender)
    is_utf8 = raw.decode(errors="ignore").encode() == raw
    return parse_mail(raw, message.envelope_sender, is_recoded=is_utf8)


def _recode_form(request: HttpRequest, raw_field: str) -> bytes:
    """Put the post into UTF-8, since anymail takes charset labels at Python's word.

    Returns the bytes of `raw_field`, which Django's own reading of a form would spoil.
    """
    if request.content_type == "multipart/form-data":
        sent, _ = MultiPartParser(request.META, BytesIO(request.body), [], "latin-1").parse()
    else:
        sent = QueryDict(request.body, encoding="latin-1")
    fields = {name: str(value).encode("latin-1") for name, value in sent.items()}
    posted = request.POST.copy()
    labels = json.loads(posted.pop("charsets", [""])[-1] or "{}")
    for name in fields.keys() & {"text", "html"}:
        posted[name] = decode_text(fields[name], labels.get(name))
    if "headers" in fields:
        label = labels.get("text") or labels.get("html")
        posted["headers"] = decode_unlabelled(fields["headers"], label)
    if "message-headers" in fields:
        posted["message-headers"] = json.dumps(_relabel(json.loads(str(posted["message-headers"]))))
    for file in request.FILES.values():
        file.name = _relabel(file.name)  # type: ignore[union-attr]
    request.POST = posted  # type: ignore[assignment]
    return fields.get(raw_field, b"")


def _recode_json(request: HttpRequest, raw_field: str) -> bytes:
    """As `_recode_form`."""
    posted = json.loads(request.body)
    headers = {name: value for name, value in posted.items() if name not in _JSON_TEXTS}
    request._body = json.dumps(posted | _relabel(headers)).encode()
    return str(posted.get(raw_field) or "").encode(errors="replace") if raw_field else b""


def _relabel(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _relabel(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_relabel(each) for each in value]
    is_header = isinstance(value, str) and len(value) <= MAX_HEADER_CHARACTERS
    return relabel_header(value) if is_header else value
