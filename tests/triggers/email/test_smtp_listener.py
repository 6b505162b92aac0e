"""Over a real socket, with Python's SMTP client."""

import smtplib
import ssl
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from django.db import OperationalError

from runs.models import Run
from tests.support.kinds import SENDER, configured, letter, send_mail, smtp
from tools.models import Artifact
from triggers.email import smtp_listener as module
from triggers.email.addresses import address_of
from triggers.lifecycle.actions import pause, resume
from triggers.models import Firing

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def listener():
    yield (made := module.Listener("127.0.0.1", 0))
    made.close()


def test_a_mail_is_a_stored_run_by_the_time_it_is_acknowledged(listener, inbox):
    message = letter(text=".A line that starts with a dot", X_Long="x" * 900)
    message.add_attachment(b"\x00\xff", "image", "png", filename="scan.png")
    to = address_of(inbox).replace("@", "+orders@").upper()
    assert send_mail(listener, [to, address_of(inbox)], message) == 250
    run, artifact = Run.objects.get(), Artifact.objects.get()
    assert run.input == {
        "sender": SENDER,
        "subject": "Globex",
        "text": ".A line that starts with a dot",
        "attachments": [{"id": str(artifact.pk), "name": "scan.png"}],
    }
    assert (artifact.read(), artifact.scope) == (b"\x00\xff", run.scope)
    assert send_mail(listener, to, b"Subject: Long\n\n" + b"x" * 5000) == 250
    assert send_mail(listener, to, letter(), return_path="") == 250
    assert Run.objects.count() == 2


def test_other_recipients_are_refused_before_any_mail_is_sent(builder, listener, inbox, intake):
    off = address_of(configured(builder, "email", intake, on=False))
    elsewhere = address_of(inbox).replace("in.example.com", "example.net")
    with smtp(listener) as client:
        client.ehlo()
        client.mail(SENDER)
        others = ["guess@in.example.com", "someone@example.net", elsewhere, off]
        assert [client.rcpt(each)[0] for each in others] == [550] * 4
        assert client.docmd("DATA")[0] == 503


def test_a_mail_that_is_not_stored_is_left_with_its_sender(
    builder, listener, inbox, settings, monkeypatch
):
    def fail(*_, **__):
        raise OperationalError("The database is away.")

    to, message = address_of(inbox), letter()
    pause(builder, inbox)
    assert send_mail(listener, to, message) == 450
    resume(builder, inbox)
    with monkeypatch.context() as patched:
        patched.setattr(Firing, "save", fail)
        assert send_mail(listener, to, message) == 451
    assert not Run.objects.exists()
    assert send_mail(listener, to, message) == 250
    settings.PINKFISH_RATE_LIMIT = "3/m"
    assert send_mail(listener, to, letter()) == 450
    assert Run.objects.count() == 1


def test_each_recipient_has_its_own_allow_list(builder, listener, inbox, intake):
    choosy = address_of(configured(builder, "email", intake, senders=["example.com"]))
    assert send_mail(listener, choosy, letter()) == 550
    assert send_mail(listener, [choosy, address_of(inbox)], letter()) == 250
    assert Run.objects.get().firing.trigger == inbox


def test_size_and_connections_are_limited(listener, inbox, monkeypatch):
    monkeypatch.setattr(module, "MAX_MAIL_BYTES", 2000)
    with ExitStack() as held:
        first, *_ = [
            held.enter_context(smtp(listener)) for _ in range(module.MAX_CONNECTIONS_A_PEER)
        ]
        with pytest.raises(smtplib.SMTPConnectError, match="421"):
            smtp(listener)
        first.ehlo()
        first.mail(SENDER)
        first.rcpt(address_of(inbox))
        assert first.data("line\n" * 400)[0] == 552
        first.send(b"a line that never ends " * 200)
        assert first.getreply()[0] == 552
    assert not Run.objects.exists()


def test_with_a_certificate_it_offers_starttls(inbox, tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=in.example.com")
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(1))
    pem = serialization.Encoding.PEM
    certificate = unsigned.sign(key, hashes.SHA256()).public_bytes(pem)
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "smtp.pem").write_bytes(private + certificate)
    trusting = ssl.create_default_context(cadata=certificate.decode())
    trusting.check_hostname, trusting.verify_flags = False, ssl.VERIFY_DEFAULT
    listener = module.Listener("127.0.0.1", 0, str(tmp_path / "smtp.pem"))
    with smtp(listener) as client:
        client.starttls(context=trusting)
        client.send_message(letter(), to_addrs=address_of(inbox))
    listener.close()
    assert Run.objects.count() == 1


def test_recipients_commands_and_all_connections_are_limited(listener, inbox, monkeypatch):
    monkeypatch.setattr(module, "MAX_RECIPIENTS", 1)
    monkeypatch.setattr(module, "MAX_CONNECTIONS", 1)
    with smtp(listener) as first:
        with pytest.raises(smtplib.SMTPConnectError, match="421"):
            smtp(listener)
        first.ehlo()
        first.mail(SENDER)
        assert [first.rcpt(address_of(inbox))[0] for _ in range(2)] == [250, 452]
        assert [first.noop()[0] for _ in range(201)] == [250] * 200 + [421]


def test_a_silent_peer_is_hung_up_on(listener, monkeypatch):
    monkeypatch.setattr(module, "IDLE_SECONDS", 0.05)
    with pytest.raises(smtplib.SMTPServerDisconnected):
        smtp(listener).getreply()


def test_a_peer_that_sends_too_many_lines_is_hung_up_on(listener, monkeypatch):
    monkeypatch.setattr(module, "MAX_LINES", 2)
    with smtp(listener) as peer:
        assert [peer.noop()[0] for _ in range(3)] == [250, 250, 552]
