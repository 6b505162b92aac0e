"""Posts shaped as each service documents them. No real service takes part."""

import hmac
import json
from base64 import b64encode

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from runs.models import Run
from tests.support.kinds import SENDER, configured, letter, postmark_post
from tools.models import Artifact
from triggers.email.addresses import address_of
from triggers.lifecycle.actions import pause

SECRET = "inbound:a-long-password"
JSON = {"content_type": "application/json"}


@pytest.fixture
def post(client, settings):
    settings.PINKFISH_INBOUND_SECRET, settings.PINKFISH_MAILGUN_SIGNING_KEY = SECRET, "mailgun-key"

    def send(service, data, secret=SECRET, **options):
        headers = {"Authorization": f"Basic {b64encode(secret.encode()).decode()}"}
        return client.post(f"/inbound-mail/{service}", data, headers=headers, **options).status_code

    return send


def mailgun_post(to, key="mailgun-key"):
    signature = hmac.new(key.encode(), b"1700000000token", "sha256").hexdigest()
    signed = {"timestamp": "1700000000", "token": "token", "signature": signature}
    return signed | {"recipient": to, "sender": SENDER, "body-mime": letter().as_string()}


def test_each_service_starts_one_run_for_a_mail_that_it_posts_twice(inbox, post):
    to = address_of(inbox)
    sendgrid = {
        "headers": f"From: {SENDER}\nSubject: Globex\nMessage-ID: <sendgrid@example.org>\n",
        "html": "<p>Please call us.</p>",
        "envelope": json.dumps({"from": SENDER, "to": [to]}),
        "attachment-info": json.dumps({"attachment1": {"filename": "a.txt"}}),
        "attachment1": SimpleUploadedFile("a.txt", b"Attached"),
    }
    mailjet = {
        "Sender": SENDER,
        "Recipient": to,
        "Headers": {"From": SENDER, "Subject": "Globex", "Message-ID": "<mailjet@example.org>"},
        "Text-part": "Please call us.",
    }
    for service, data, options in [
        ("postmark", postmark_post(to), JSON),
        ("sendgrid", sendgrid, {}),
        ("mailgun", mailgun_post(to), {}),
        ("mailjet", mailjet, JSON),
    ]:
        assert [post(service, data, **options) for _ in range(2)] == [200, 200], service
    taken = [(run.started_by, run.input["subject"], run.input["text"]) for run in Run.objects.all()]
    assert taken == [(SENDER, "Globex", "Please call us.")] * 4
    assert Artifact.objects.get().read() == b"Attached"


def test_an_attachment_may_be_larger_than_a_form(inbox, post):
    content = bytes(3_000_000)
    attached = {"Name": "a.bin", "ContentType": "image/png", "Content": b64encode(content).decode()}
    assert post("postmark", postmark_post(address_of(inbox), Attachments=[attached]), **JSON) == 200
    assert Artifact.objects.get().read() == content


def test_the_webhook_is_closed_without_its_secret(inbox, post, settings):
    data = postmark_post(address_of(inbox))
    assert post("postmark", data, "inbound:a-guess", **JSON) == 401
    assert post("mailgun", mailgun_post(address_of(inbox), "a-guess")) == 401
    settings.PINKFISH_INBOUND_SECRET = ""
    assert post("postmark", data, "", **JSON) == 404
    assert not Run.objects.exists()


def test_only_mail_that_is_worth_posting_again_gets_a_server_error(builder, inbox, post):
    assert post("postmark", postmark_post("guess@in.example.com"), **JSON) == 200
    assert post("postmark", [1], **JSON) == 400
    pause(builder, inbox)
    assert post("postmark", postmark_post(address_of(inbox)), **JSON) == 503
    assert not Run.objects.exists()


def test_past_the_backlog_a_service_gets_429_unless_it_would_drop_the_mail(
    inbox, post, monkeypatch
):
    monkeypatch.setattr("runs.shares.MAX_QUEUED_OF_TRIGGER", 0)
    to = address_of(inbox)
    sendgrid = {"email": letter().as_string(), "envelope": json.dumps({"from": SENDER, "to": [to]})}
    assert post("postmark", postmark_post(to), **JSON) == post("mailgun", mailgun_post(to)) == 429
    assert post("sendgrid", sendgrid) == 503
    assert not Run.objects.exists()


def test_a_huge_post_is_refused_and_recipients_past_the_limit_are_ignored(inbox, post, monkeypatch):
    mail = postmark_post(address_of(inbox))
    monkeypatch.setattr("triggers.email.mail_services.MAX_RECIPIENTS", 0)
    assert post("postmark", mail, **JSON) == 200
    monkeypatch.setattr("triggers.email.mail_services.MAX_POST_BYTES", 10)
    assert post("postmark", mail, **JSON) == 413
    assert not Run.objects.exists()


def mailjet_post(to, **headers):
    return {"Sender": SENDER, "Recipient": to, "Headers": headers, "Text-part": "Hi"}


def raw_posts(to, raw):
    """Of each service that can post a mail as it was sent."""
    yield "mailgun", mailgun_post(to) | {"body-mime": [raw]}, {}
    yield "sendgrid", {"email": [raw], "envelope": json.dumps({"from": SENDER, "to": [to]})}, {}
    yield "postmark", postmark_post(to, RawEmail=raw.decode("gbk")), JSON


def sendgrid_says(to, envelope=SENDER, **verdicts):
    envelope = json.dumps({"from": envelope, "to": [to]})
    return {"headers": f"From: {SENDER}\n", "text": "Hi", "envelope": envelope} | verdicts, {}


def postmark_says(to, *tests, envelope=SENDER):
    named = [("Return-Path", f"<{envelope}>"), *(("X-Spam-Tests", each) for each in tests)]
    return postmark_post(to, Headers=[{"Name": n, "Value": v} for n, v in named]), JSON


def mailgun_says(to, spf=None, dkim=None, signers=(), reports=()):
    message = letter(X_Mailgun_Spf=spf, X_Mailgun_Dkim_Check_Result=dkim)
    for report in reports:
        message["Authentication-Results"] = report
    for domain in signers:
        message["DKIM-Signature"] = f"v=1; d={domain}; s=one"
    return mailgun_parsed(to, message.items()), {}


def mailgun_parsed(to, headers):
    fields = {name: value for name, value in mailgun_post(to).items() if name != "body-mime"}
    return fields | {"message-headers": json.dumps(headers), "body-plain": "Hi"}


def test_an_allowed_sender_is_refused_if_the_service_could_not_confirm_their_domain(
    builder, intake, post
):
    inbox = configured(builder, "email", intake, senders=["example.org"])
    to, other = address_of(inbox), "a@notexample.org"
    ses, relay = ["example.org", "amazonses.com"], ["example.org", "relay.example"]
    passed = "mxa.mailgun.org; dkim=pass header.d=relay.example; dkim=pass header.d=example.org"
    failed = "mxb.eu.mailgun.org; dkim=pass header.d=amazonses.com; dkim=fail header.d=example.org"
    quoted = 'mxa.mailgun.org; spf=fail (a; dkim=pass header.d=example.org) smtp.helo="; spf=pass"'
    for service, (data, options), is_taken in [
        ("sendgrid", sendgrid_says(to, "bounce@mail.example.org", SPF="pass", dkim="none"), True),
        ("sendgrid", sendgrid_says(to, SPF="fail", dkim="{@example.org : pass}"), True),
        ("sendgrid", sendgrid_says(to, SPF="softfail", dkim="{@example.org : fail}"), False),
        ("sendgrid", sendgrid_says(to, other, SPF="pass", dkim="{@notexample.org : pass}"), False),
        ("postmark", postmark_says(to, "DKIM_VALID,DKIM_VALID_AU", envelope=other), True),
        ("postmark", postmark_says(to, "HTML_MESSAGE,SPF_PASS"), True),
        ("postmark", postmark_says(to, "DKIM_VALID,SPF_PASS", envelope=other), False),
        ("postmark", postmark_says(to, "DKIM_VALID_AU", "SPF_FAIL"), False),
        ("mailgun", mailgun_says(to, "Pass"), True),
        ("mailgun", mailgun_says(to, "Fail", "Pass", ["example.org"]), True),
        ("mailgun", mailgun_says(to, "Fail", "Pass", ["example.org", "notexample.org"]), False),
        ("mailgun", mailgun_says(to, "Fail", "Pass", ses), True),
        ("mailgun", mailgun_says(to, "Fail", "Fail", ses), False),
        ("mailgun", mailgun_says(to, "Fail", "Pass", ["amazonses.com"]), False),
        ("mailgun", mailgun_says(to, signers=relay, reports=[passed]), True),
        ("mailgun", mailgun_says(to, reports=["mxa.mailgun.org; spf=pass"]), True),
        ("mailgun", mailgun_says(to, "Pass", "Pass", ses, [failed]), False),
        ("mailgun", mailgun_says(to, reports=[failed, passed]), False),
        ("mailgun", mailgun_says(to, reports=[passed.replace("mailgun", "example")]), False),
        ("mailgun", mailgun_says(to, reports=[quoted]), False),
        ("mailgun", mailgun_says(to), False),
        ("sendgrid", sendgrid_says(to), False),
        ("postmark", postmark_says(to), False),
        ("mailjet", (mailjet_post(to, From=SENDER), JSON), False),
    ]:
        assert post(service, data, **options) == 200
        line = inbox.firings.get()
        assert (bool(line.run), "forged" in line.refusal) == (is_taken, not is_taken), data
        line.delete()


@pytest.mark.parametrize("is_intact", [True, False])
def test_a_raw_mail_without_a_verdict_is_verified_by_its_signature(
    builder, intake, post, dns, is_intact
):
    inbox = configured(builder, "email", intake, senders=["example.org"])
    raw = dns.sign(dns.sign(letter(), "example.org"), "relay.example")
    raw = raw if is_intact else raw.replace(b"call us", b"pay us")
    for service, data, options in raw_posts(address_of(inbox), raw):
        assert post(service, data, **options) == 200
        line = inbox.firings.get()
        assert bool(line.run) == is_intact, service
        line.delete()


def test_gbk_labelled_gb2312_is_read_from_every_service(inbox, post):
    to, name = address_of(inbox), "朱镕基的報告"
    gbk = name.encode("gbk")
    word = f"=?gb2312?B?{b64encode(gbk).decode()}?="
    raw = f"Subject: {word}\nContent-Type: text/plain; charset=gb2312\n\n".encode() + gbk
    sendgrid = {
        "headers": f"Subject: {word}\n",
        "text": [gbk],
        "charsets": json.dumps({"text": "gb2312"}),
        "envelope": json.dumps({"from": SENDER, "to": [to]}),
    }
    disposition = {"Content-Disposition": f'attachment; filename="{word}"'}
    mailjet = mailjet_post(to, Subject=word) | {
        "Text-part": name,
        "Parts": [{"ContentRef": "Attachment1", "Headers": disposition}],
        "Attachment1": "eA==",
    }
    for service, data, options in [
        *raw_posts(to, raw),
        ("sendgrid", sendgrid, {}),
        ("mailgun", mailgun_parsed(to, [["Subject", word]]) | {"body-plain": name}, {}),
        ("postmark", postmark_post(to, Subject=word, TextBody=name), JSON),
        ("mailjet", mailjet, JSON),
    ]:
        assert post(service, data, **options) == 200, data
        taken = Run.objects.latest("created_at").input
        assert (taken["subject"], taken["text"]) == (name, name), data
    assert (Run.objects.count(), Artifact.objects.get().name) == (7, name)


@pytest.mark.parametrize(
    ("service", "verdict"),
    [
        ("mailgun", ("X-Mailgun-Spf", "Pass")),
        ("mailgun", ("X-Mailgun-Dkim-Check-Result", "Pass")),
        ("mailgun", ("Authentication-Results", "mxa.mailgun.org; spf=pass")),
        ("postmark", ("X-Spam-Tests", "DKIM_VALID_AU")),
    ],
)
def test_a_verdict_counts_only_above_the_line_where_the_service_received_the_mail(
    builder, intake, post, service, verdict
):
    inbox = configured(builder, "email", intake, senders=["example.org"])
    to, received = address_of(inbox), ("Received", "from mail.example.org by mx.example.com")
    own = [("From", SENDER), ("DKIM-Signature", "v=1; d=example.org; s=one")]
    for headers, is_taken in [([received, verdict], False), ([verdict, received], True)]:
        if service == "mailgun":
            post(service, mailgun_parsed(to, headers + own))
        else:
            named = [{"Name": name, "Value": value} for name, value in headers]
            post(service, postmark_post(to, Headers=named), **JSON)
        assert Run.objects.exists() == is_taken
