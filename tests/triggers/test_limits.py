"""The limits of triggers that no test of a feature reaches."""

import time

import httpx2
import pytest
from django.core.cache import cache
from django.core.exceptions import ValidationError

from tests.support import make, triggers
from tests.support.model_server import Hold, say
from tests.triggers.agent_api.test_agent_api import API, BEARER, send
from triggers.agent_api import views as agent_api
from triggers.app_events import events
from triggers.app_events.forms import PollForm
from triggers.callers import deferred_responses, verification
from triggers.callers.run_responses import seconds_to_wait
from triggers.firing.start import record_refusal
from triggers.models import Trigger
from triggers.pages.setting_fields import ListField, message_field
from triggers.teams import markup


@pytest.fixture
def channel(builder):
    return triggers.trigger(builder, "agent_api", make.agent(builder), slug="app")


def test_a_caller_waits_two_minutes_at_most(rf):
    assert seconds_to_wait(rf.get("/?wait=121")) == 120


def test_a_long_conversation_is_read_back_from_its_end(channel, client, monkeypatch):
    monkeypatch.setattr(agent_api, "MAX_MESSAGES_LISTED", 1)
    conversation = send(client).json()["conversation"]
    send(client, message="Again", conversation=conversation)
    read = client.get(f"{API}/conversations/{conversation}", headers=BEARER).json()
    assert [each["message"] for each in read["messages"]] == ["Again"]


def test_a_refusals_reason_is_cut(channel):
    record_refusal(channel, "x" * 1_001)
    assert channel.firings.get().refusal == "x" * 1_000


def test_a_long_list_or_message_is_refused_as_a_setting():
    with pytest.raises(ValidationError, match="at most 200"):
        ListField(str).clean("a," * 201)
    with pytest.raises(ValidationError, match="at most 500"):
        ListField(str).clean("a" * 501)
    with pytest.raises(ValidationError, match="at most 10000"):
        message_field().clean("x" * 10_001)


def test_an_identity_token_may_be_a_little_late_but_not_huge(organization, issuer, monkeypatch):
    provider = issuer.trusted_by(organization)

    def verify(**claims):
        token = issuer.token(**claims)
        verification.verify_caller(Trigger(identity_provider=provider), token)

    verify(exp=time.time() - 1)
    for claims, told in [({"exp": time.time() - 31}, "expired"), ({"a": "a" * 16_000}, "too long")]:
        with pytest.raises(verification.InvalidToken, match=told):
            verify(**claims)
    monkeypatch.setattr(verification, "MAX_KEY_SET_BYTES", 10)
    with pytest.raises(verification.SigningKeysUnavailable):
        verification.fetch_keys(provider.jwks_url)


def test_a_providers_keys_are_fetched_again_once_they_are_old(organization, issuer, monkeypatch):
    url, fetch, asked = issuer.trusted_by(organization).jwks_url, verification.fetch_keys, []
    monkeypatch.setattr(verification, "fetch_keys", lambda url: asked.append(url) or fetch(url))
    monkeypatch.setattr(verification, "KEEP_KEYS_SECONDS", 0)
    cache.clear()
    for _ in range(2):
        verification.signing_key(url, fetch(url)[0]["kid"])
    assert len(asked) == 2


def test_a_stream_closes_at_its_limit_and_the_run_goes_on(
    site, channel, client, model, monkeypatch
):
    model.script(say("Not yet", hold=Hold()))
    monkeypatch.setattr(deferred_responses, "MAX_STREAM_SECONDS", 0)
    run = send(client).json()["id"]
    stream = httpx2.get(f"{site}{API}/messages/{run}/events", headers=BEARER, timeout=90)
    assert stream.headers["Content-Type"].startswith("text/event-stream")
    assert (
        client.post(f"{API}/messages/{run}/cancel", headers=BEARER).json()["status"] == "cancelled"
    )


def test_a_long_event_goes_on_in_an_attachment():
    inputs, [whole] = events._agent_message("{{ event }}", {"event": "x" * 50_001})
    assert inputs["message"].startswith("x" * 50_000 + "\n") and len(whole.content) == 50_001


def test_a_poll_comes_at_least_weekly():
    with pytest.raises(ValidationError, match="10080"):
        PollForm.base_fields["minutes"].clean(10_081)


def test_a_long_secret_is_refused(builder, signed_in):
    path = f"/triggers/new/slack/?agent={make.agent(builder).slug}"
    page = signed_in(builder).post(path, {"signing_secret": "x" * 4_001})
    assert "at most 4000 characters" in page.text


def test_a_teams_message_whose_markup_is_too_large_is_sent_as_code(monkeypatch):
    assert "<strong>" in markup.to_messages("**Hi**")[0]
    monkeypatch.setattr(markup, "MAX_MARKUP_BYTES", 10)
    assert "**Hi**" in markup.to_messages("**Hi**")[0]
