"""The limits of requests, accounts and connections that no test of a feature reaches."""

import re
import threading
import time
from datetime import timedelta

import httpx2
import pytest
from django.contrib.auth.password_validation import validate_password
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.core.exceptions import ValidationError
from django.db import OperationalError, connection
from django.urls import reverse
from django.utils import timezone

from accounts.joining.invitations import invite, mail_invitation
from accounts.tokens import issue_token
from approvals import emails, pauses
from approvals.argument_display import render_argument
from connections import client
from connections.actions import connect_with_key
from connections.client import pool, session
from connections.models import Server
from core.db.sqlite import base as sqlite
from core.errors import Refused
from core.outbound import ResponseTooLarge
from core.schemas.fields import LineListField, MultiSelectField, field_for
from core.schemas.shapes import Shape
from core.schemas.validation import schema_errors
from tests.approvals.conftest import approval, question, time_passes  # noqa: F401
from tests.connections.client.test_odd_servers import failure_of, old_server
from tests.core.test_outbound import fetch, origin  # noqa: F401
from tests.pinkfish.api.conftest import api  # noqa: F401
from tests.support.workflows import WHOAMI, workflow


def test_the_api_refuses_a_long_answer_and_too_many_connections(api, builder, crm, question):
    workflow(builder, WHOAMI)
    for path, body, told in [
        (f"/api/questions/{question().pk}/answer", {"answer": "x" * 100_001}, "answer: "),
        ("/api/workflows/new-lead/runs", {"connections": ["a"] * 101}, "no more than 100"),
    ]:
        answer = api(builder).post(path, body)
        assert answer.status_code == 400 and told in answer.json()["detail"]


def test_an_api_page_has_at_most_two_hundred_results(api, builder):
    common = {"organization": builder.organization, "owner": builder, "name": "A"}
    Server.objects.bulk_create(Server(slug=f"s{n}", **common) for n in range(201))
    page = api(builder).get("/api/servers?page_size=1000").json()
    assert len(page["results"]) == 200 and page["next"]


def test_a_huge_form_is_refused(builder, signed_in):
    assert signed_in(builder).post("/accounts/profile/", {"name": "x" * 2**22}).status_code == 400


def test_a_long_slug_is_refused_and_a_long_name_gives_a_shorter_one(organization):
    with pytest.raises(ValidationError, match="at most 60"):
        Server._meta.get_field("slug").clean("a" * 61, None)
    assert len(Server.objects.create(organization=organization, name="a" * 100).slug) <= 60


def test_a_form_refuses_a_long_name_address_or_description(builder, signed_in):
    for path, field, length in [
        (reverse("tools:add_server"), "name", 101),
        (reverse("tools:add_server"), "url", 2_001),
        (reverse("tools:add_server"), "description", 2_001),
        (reverse("resources:new"), "description", 501),
    ]:
        page = signed_in(builder).post(path, {field: "x" * length})
        assert f"at most {length - 1} characters" in page.text, field


def test_a_password_has_at_least_ten_characters():
    validate_password("plum-otter")
    with pytest.raises(ValidationError, match="at least 10 characters"):
        validate_password("plum-otte")


def test_a_session_ends_after_two_weeks(builder, signed_in, monkeypatch):
    browser, later = signed_in(builder), timezone.now() + timedelta(days=14, minutes=1)
    monkeypatch.setattr(timezone, "now", lambda: later)
    assert browser.get("/accounts/profile/").status_code == 302


def test_a_link_that_resets_a_password_expires(builder, monkeypatch):
    links = PasswordResetTokenGenerator()
    key, later = links.make_token(builder.user), links._now() + timedelta(hours=3, minutes=1)
    assert links.check_token(builder.user, key)
    monkeypatch.setattr(links, "_now", lambda: later)
    assert not links.check_token(builder.user, key)


def test_a_sweep_emails_only_so_many_approvals(approval, time_passes, mailoutbox, monkeypatch):
    monkeypatch.setattr(emails, "MAX_PER_SWEEP", 1)
    approval(), approval(key="2.0")
    time_passes(minutes=2)
    for sent in (1, 2):
        emails.email_unwatched()
        assert len(mailoutbox) == sent


def test_a_token_lasts_at_most_366_days(builder):
    issue_token(builder, builder, "Test", days=366)
    with pytest.raises(Refused, match="1 to 366 days"):
        issue_token(builder, builder, "Test", days=367)


def test_a_token_past_the_length_is_refused_even_if_it_is_sound(api, builder, monkeypatch):
    caller = api(builder)
    assert caller.get("/api/servers").status_code == 200
    monkeypatch.setattr("accounts.tokens.MAX_JWT_LENGTH", 10)
    assert caller.get("/api/servers").status_code == 401


def test_an_invitation_lasts_a_week_and_is_mailed_five_times_an_hour(admin, mailoutbox):
    invitation = invite(admin, admin.organization, f"{admin.pk}@example.com")
    assert timedelta(days=6) < invitation.expires_at - timezone.now() <= timedelta(days=7)
    for _ in range(5):
        mail_invitation(admin, invitation)
    with pytest.raises(Refused, match="Try again in an hour"):
        mail_invitation(admin, invitation)
    assert len(mailoutbox) == 5


def test_a_link_that_confirms_an_address_expires(builder, signed_in, mailoutbox, monkeypatch):
    browser, now = signed_in(builder), time.time()
    browser.post("/accounts/confirm/")
    link = re.search(r"/accounts/confirm/\S+", mailoutbox[0].body)[0]
    assert "is confirmed" in browser.get(link, follow=True).text
    monkeypatch.setattr(time, "time", lambda: now + 87_000)
    assert "has expired" in browser.get(link, follow=True).text


def test_a_long_reason_is_refused_and_decides_nothing(builder, approval):
    pause = approval()
    with pytest.raises(Refused, match="at most 2000"):
        pauses.reject(builder, pause, "x" * 2_001)
    pause.refresh_from_db()
    assert pause.is_pending


def test_a_card_shows_deep_arguments_as_json():
    shown = render_argument([[[[1]]]])
    assert shown.count("<ol") == 3 and "[1]" in shown


def test_checking_stops_at_a_thousand_faults():
    assert len(schema_errors([1] * 1_001, {"items": {"type": "string"}})) == 1_000


def test_a_form_follows_ten_references_in_a_row():
    chain = {"$defs": {str(n): {"$ref": f"#/$defs/{n + 1}"} for n in range(10)}}
    chain["$defs"]["10"] = {"type": "integer"}
    assert Shape.of({"$ref": "#/$defs/1"}, chain).type == "integer"
    assert Shape.of({"$ref": "#/$defs/0"}, chain).type != "integer"


def test_an_outbound_request_follows_five_redirects(origin):
    assert fetch(origin + "/redirect?to=" * 5 + "/").status_code == 200
    with pytest.raises(httpx2.TooManyRedirects):
        fetch(origin + "/redirect?to=" * 6 + "/")


def test_an_outbound_request_is_bounded_unless_its_caller_says_otherwise(origin):
    assert fetch(origin).request.extensions["timeout"]["read"] == 30
    with pytest.raises(ResponseTooLarge):
        fetch(f"{origin}/zeros?size={32 * 2**20 + 1}")


def test_a_connection_with_a_long_name_or_key_is_refused(builder, crm):
    with pytest.raises(Refused, match="at most 100 characters"):
        connect_with_key(builder, crm, "builder-key", name="n" * 101)
    with pytest.raises(Refused, match="does not look like an API key"):
        connect_with_key(builder, crm, "k" * 8_001)


@pytest.mark.parametrize("limit", ["MAX_TOOLS", "MAX_LISTING_BYTES"])
def test_a_list_of_tools_past_a_limit_fails(limit, monkeypatch):
    monkeypatch.setattr(session, limit, 1)
    with old_server(lambda _: {"tools": [{"name": "a"}, {"name": "b"}]}) as odd:
        assert "more than the limit" in str(failure_of(client.list_tools(odd)))


def test_opening_a_session_and_listing_its_tools_end_in_time(monkeypatch):
    with old_server(lambda _: {"tools": []}) as odd:
        assert "0 seconds" in str(failure_of(client.list_tools(odd, timeout=0)))
    monkeypatch.setattr(pool, "OPEN_SECONDS", 0)
    with old_server(lambda _: {"tools": []}) as odd:
        assert "0 seconds" in str(failure_of(client.list_tools(odd)))


def test_a_server_that_keeps_asking_for_input_is_given_up():
    questions, seen = {"sure": {"method": "elicitation/create"}}, []
    asking = {"resultType": "input_required", "inputRequests": questions}
    with old_server(lambda message: seen.append(message) or asking) as odd:
        assert "asked for input" in str(failure_of(client.call_tool(odd, "write", {})))
    assert len(seen) == 11


def test_a_form_offers_lines_in_place_of_too_many_checkboxes():
    def field(count):
        schema = {"type": "array", "items": {"type": "string", "enum": [*map(str, range(count))]}}
        return field_for("tags", Shape.of(schema, schema), False, None)

    assert isinstance(field(100), MultiSelectField) and isinstance(field(101), LineListField)


def test_a_write_that_waits_too_long_for_sqlite_fails(tmp_path, monkeypatch, django_db_blocker):
    monkeypatch.setattr(sqlite, "WAIT_SECONDS", 0)
    monkeypatch.setattr(sqlite, "_write_lock", threading.Lock())
    own = connection.settings_dict | {"NAME": tmp_path / "own.sqlite3", "OPTIONS": {}}
    first, second = sqlite.DatabaseWrapper(own), sqlite.DatabaseWrapper(own)
    with django_db_blocker.unblock():
        first.cursor().execute("BEGIN")
        with pytest.raises(OperationalError, match="locked"):
            second.cursor().execute("BEGIN")
        first.close(), second.close()
