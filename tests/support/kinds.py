"""Triggers made through their settings forms, and the outside senders that fire them."""

import hmac
import json
import smtplib
import uuid
from datetime import timedelta
from email.message import EmailMessage

from django.utils import timezone

from tests.support import triggers
from tests.support.slack import signed
from triggers.app_events.models import Poll
from triggers.kinds import kind_of
from triggers.lifecycle.actions import new_trigger
from triggers.schedule.models import Alarm

SIGNING_SECRET = "the-signing-secret"
SENDER = "customer@example.org"


def settings_form(creator, kind, target, **written):
    """Bound as a workspace file binds it."""
    made = new_trigger(creator, kind, target)
    blank = kind_of(made).form(trigger=made)
    defaults = {name: field.initial for name, field in blank.fields.items()}
    return kind_of(made).form(defaults | written, trigger=made)


def configured(creator, kind, target, *, on=True, **written):
    form = settings_form(creator, kind, target, **written)
    assert form.is_valid(), form.errors
    secrets = dict.fromkeys(kind_of(form.trigger).secrets, SIGNING_SECRET)
    return triggers.trigger(
        creator, kind, target, settings=form.cleaned_data, secrets=secrets, on=on
    )


def make_due():
    """The time of every schedule and poll that is on has come."""
    for model in (Alarm, Poll):
        model.objects.exclude(due_at=None).update(due_at=timezone.now() - timedelta(seconds=1))


def letter(subject="Globex", text="Please call us.", **headers):
    message = EmailMessage()
    usual = {"From": SENDER, "Subject": subject, "Message_ID": f"<{uuid.uuid4()}@example.org>"}
    for name, value in (usual | headers).items():
        if value is not None:
            message[name.replace("_", "-")] = value
    message.set_content(text)
    return message


def smtp(listener):
    return smtplib.SMTP("127.0.0.1", listener.port, local_hostname="sender.test", timeout=60)


def send_mail(listener, to, message, return_path=SENDER):
    """The code of the reply that decided the mail's fate."""
    content = message if isinstance(message, bytes) else message.as_bytes()
    with smtp(listener) as client:
        try:
            client.sendmail(return_path, to, content.replace(b"\n", b"\r\n"))
        except smtplib.SMTPRecipientsRefused as refusal:
            return next(iter(refusal.recipients.values()))[0]
        except smtplib.SMTPResponseException as refusal:
            return refusal.smtp_code
    return 250


def events_path(trigger):
    return f"/hooks/{trigger.organization.slug}/{trigger.slug}/events"


def from_github(payload, event="issues", secret=SIGNING_SECRET):
    """A body and its headers."""
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return body, {
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": str(uuid.uuid4()),
        "X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest(),
    }


def from_slack(payload, age=0, secret=SIGNING_SECRET):
    body = json.dumps(payload)
    return body.encode(), signed(body, secret, age)


def slack_callback(event_id="Ev1", **event):
    usual = {"type": "message", "channel": "C1", "user": "U1", "text": "Globex", "ts": "1.0001"}
    return {"type": "event_callback", "event_id": event_id, "event": usual | event}


def postmark_post(to, **fields):
    return {
        "FromFull": {"Email": SENDER, "Name": "A customer"},
        "OriginalRecipient": to,
        "Subject": "Globex",
        "TextBody": "Please call us.",
        "Headers": [{"Name": "Message-ID", "Value": "<posted@example.org>"}],
    } | fields
