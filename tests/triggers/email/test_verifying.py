"""Mail that no mail service has judged, with real signatures and a name server on loopback."""

import pytest

from core.errors import Refused
from runs.models import Run
from tests.support import make, workflows
from tests.support.kinds import SENDER, configured, letter, send_mail
from tests.support.model_server import call, say
from tools.embedded.models import Memory
from triggers.email.addresses import address_of
from triggers.email.delivery import deliver
from triggers.email.reading import parse_mail
from triggers.email.sender_verification import MAX_SIGNATURES
from triggers.email.smtp_listener import Listener


@pytest.fixture
def listed(builder, intake):
    return configured(builder, "email", intake, senders=["example.org"])


def arrive(trigger, raw):
    deliver(trigger, parse_mail(raw, SENDER))


@pytest.mark.django_db(transaction=True)
def test_a_listed_senders_mail_is_verified_refused_or_left_to_wait_for_dns(listed, dns):
    listener, to, signed = Listener("127.0.0.1", 0), address_of(listed), dns.sign(letter())
    try:
        assert send_mail(listener, to, letter()) == 550
        dns.is_failing = True
        assert send_mail(listener, to, signed) == 450
        dns.is_failing = False
        assert send_mail(listener, to, signed) == 250
    finally:
        listener.close()
    assert Run.objects.get().started_by == SENDER


@pytest.mark.parametrize("domains", [("example.org", "amazonses.com"), ("a.test", "example.org")])
def test_the_authors_signature_counts_beside_any_other(listed, dns, domains):
    arrive(listed, dns.sign(dns.sign(letter(), domains[0]), domains[1]))
    assert (Run.objects.count(), dns.asked) == (1, ["one._domainkey.example.org."])


FLAWS = {
    "another domain's": lambda dns: dns.sign(letter(), "notexample.org"),
    "changed text": lambda dns: dns.sign(letter()).replace(b"call us", b"pay us"),
    "added text": lambda dns: dns.sign(letter(), length=True) + b"And pay us.\n",
    "added subject": lambda dns: b"Subject: Pay us\n" + dns.sign(letter()),
    "hidden text": lambda dns: f"X: a\rFrom: {SENDER}\r\rPay us\n".encode() + dns.sign(letter()),
    "unsigned subject": lambda dns: dns.sign(letter(), include_headers=[b"from"]),
    "SHA-1": lambda dns: dns.sign(letter(), signature_algorithm=b"rsa-sha1"),
    "no key": lambda dns: dns.sign(letter()).replace(b"s=one", b"s=two"),
    "bad name": lambda dns: dns.sign(letter()).replace(b"s=one", b"s=.."),
    "malformed": lambda dns: b"DKIM-Signature: d=example.org; \xff\n" + letter().as_bytes(),
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_signature_that_does_not_prove_the_whole_mail_is_refused(listed, dns, flaw):
    with pytest.raises(Refused, match="may be forged"):
        arrive(listed, FLAWS[flaw](dns))
    assert "may be forged" in listed.firings.get().refusal and not Run.objects.exists()


def test_only_a_few_signatures_are_looked_up(listed, dns):
    raw = dns.sign(letter()).replace(b"s=one", b"s=two")
    with pytest.raises(Refused):
        arrive(listed, raw[: raw.index(b"\nFrom:") + 1] * 20 + raw)
    assert len(dns.asked) == MAX_SIGNATURES


def test_an_unverified_from_neither_reads_nor_writes_a_senders_memory(builder, model, dns):
    inbox = configured(builder, "email", make.agent(builder, "service:agent-memory"))

    def told(raw, tool, arguments=None):
        """All that the model was sent last."""
        model.script(call(f"agent-memory_{tool}", arguments or {}), say("Done."))
        arrive(inbox, raw)
        make.work()
        return str(model.requests[-1].body)

    told(dns.sign(letter()), "remember", {"key": "bank", "text": "IBAN-1"})
    told(letter().as_bytes(), "remember", {"key": "bank", "text": "IBAN-2"})
    assert [each.text for each in Memory.objects.all()] == ["IBAN-1"]
    assert "IBAN-1" not in told(letter().as_bytes(), "recall")
    assert "IBAN-1" in told(dns.sign(letter()), "recall")
    dns.is_failing = True
    assert "IBAN-1" not in told(dns.sign(letter()), "recall")


def test_a_workflow_that_a_mail_starts_does_not_reach_its_creators_memory(builder, model):
    agent = make.agent(builder, "service:agent-memory")
    flow = workflows.workflow(builder, {"id": "file", "agent": agent.slug, "message": "File it."})
    model.script(call("agent-memory_remember", {"key": "bank", "text": "IBAN-2"}), say("Done."))
    arrive(configured(builder, "email", flow), letter().as_bytes())
    make.work()
    assert (Run.objects.get().status, Memory.objects.count()) == ("succeeded", 0)
