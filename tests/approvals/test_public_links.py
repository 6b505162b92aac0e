import logging
from urllib.parse import urlsplit

import pytest
from django.apps import apps
from django.test import Client

from accounts.models import AuditEntry
from approvals import public_page
from approvals.cards import render_card
from approvals.public_links import public_link

APPROVE = {"name": "Duty manager", "decision": "approve"}


@pytest.fixture
def pause(approval):
    return approval(allow_public_access=True)


@pytest.fixture
def path(pause):
    return urlsplit(public_link(pause)).path


@pytest.fixture
def secret(path):
    """The part of the token that is not the pause's id."""
    return path.rstrip("/")[-40:]


@pytest.fixture
def visitor():
    return Client(enforce_csrf_checks=True, raise_request_exception=False)


def status_of(pause):
    pause.refresh_from_db()
    return pause.status


def test_a_link_shows_its_own_call_and_no_other(pause, path, approval, visitor):
    approval({"id": "another-call"}, allow_public_access=True)
    page = visitor.get(path).text
    assert "contact-7" in page and "West account" in page
    assert "another-call" not in page and "<a " not in page


def test_a_mail_scanner_that_fetches_the_link_decides_nothing(pause, path, visitor):
    visitor.get(path, APPROVE)
    visitor.head(path)
    visitor.options(path)
    visitor.post(path)
    visitor.post(path, {"name": "scanner"})
    assert "required" in visitor.post(path, {"decision": "approve", "name": " "}).text
    assert status_of(pause) == "PENDING"


def test_a_link_decides_once_and_records_the_name(pause, path, visitor):
    assert "Approved" in visitor.post(path, APPROVE, headers={"Origin": "null"}).text
    late = visitor.post(path, {"name": "Latecomer", "decision": "reject"})
    assert late.status_code == 409 and "approved by Duty manager" in late.text
    assert (status_of(pause), pause.decided_by) == ("APPROVED", "Duty manager (public link)")
    assert AuditEntry.objects.get(action="approval.approved").actor == pause.decided_by


def test_a_name_cannot_pass_for_a_members(pause, path, visitor):
    visitor.post(path, APPROVE | {"name": "admin@example.com" + "\u202e" * 80})
    assert status_of(pause) == "APPROVED"
    assert pause.decided_by.endswith("(public link)") and pause.decided_by.isascii()


def test_afterwards_a_link_shows_only_the_outcome(pause, path, visitor):
    visitor.post(path, APPROVE | {"decision": "reject", "reason": "Wrong one"})
    page = visitor.get(path).text
    assert (status_of(pause), pause.reason) == ("REJECTED", "Wrong one")
    assert "Rejected" in page
    for private in ("contact", "West account", "builder@", "Duty manager", "Wrong one", "<form"):
        assert private not in page


def test_a_link_expires_with_its_approval_even_if_the_sweep_is_late(
    pause, path, visitor, time_passes
):
    time_passes(hours=24)
    assert "Expired" in visitor.get(path).text
    assert visitor.post(path, APPROVE).status_code == 409
    assert status_of(pause) == "PENDING"


def test_only_the_exact_token_of_a_public_approval_works(pause, path, approval, builder, visitor):
    private, public = approval(), approval(allow_public_access=True)
    assert public_link(private) is None and "/approve/pfa" not in render_card(private, builder)
    private.allow_public_access = True
    wrong = [
        public_link(private),
        path.replace(pause.pk.hex, public.pk.hex),
        path[:-2] + "/",
        f"/approve/{pause.pk}/",
        "/approve/é/",
    ]
    assert [visitor.post(each, APPROVE).status_code for each in wrong] == [404] * len(wrong)


def test_a_copy_of_the_database_yields_no_link(pause, path, secret, visitor, settings):
    visitor.post(path, APPROVE)
    dump = repr([list(model._base_manager.values()) for model in apps.get_models()])
    assert "contact-7" in dump and secret not in dump
    settings.SECRET_KEY = "the key of another install"
    assert visitor.get(public_link(pause)).status_code == 200
    assert visitor.get(path).status_code == 404


def test_no_answer_may_be_cached_indexed_or_named_as_a_referrer(path, secret, visitor):
    opened = [visitor.get(each) for each in (path, path.rstrip("/"), "/approve/x/")]
    for response in (*opened, visitor.post(path, APPROVE)):
        assert "no-store" in response["Cache-Control"]
        assert response["Referrer-Policy"] == "no-referrer"
        assert "noindex" in response["X-Robots-Tag"]
        assert secret not in response.text and not response.cookies


def test_a_token_reaches_no_log(pause, path, secret, builder, visitor, caplog, monkeypatch):
    def crash(token):
        raise RuntimeError(f"No luck with {token}")

    caplog.set_level(logging.INFO)
    logging.getLogger("django").addHandler(caplog.handler)
    try:
        visitor.put(path)
        visitor.get(path + "more/")
        visitor.get(path, headers={"Host": "wrong.example"})
        visitor.post(path, {f"field{number}": "" for number in range(1001)})
        visitor.post(
            f"/approvals/{pause.pk}/approve/",
            secure=True,
            headers={"Referer": f"https://elsewhere.example{path}"},
        )
        monkeypatch.setattr(public_page, "pause_for_token", crash)
        visitor.get(path)
    finally:
        logging.getLogger("django").removeHandler(caplog.handler)
    for logged in ("Method Not Allowed", "Not Found", "Referer checking", "No luck with [hidden]"):
        assert logged in caplog.text
    assert secret not in caplog.text + repr([vars(record) for record in caplog.records])


def test_a_name_past_the_limit_decides_nothing(pause, path, visitor):
    assert "at most 100" in visitor.post(path, APPROVE | {"name": "x" * 101}).text
    assert status_of(pause) == "PENDING"
