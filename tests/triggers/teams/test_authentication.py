"""Which requests are believed, and where the bot's token goes."""

import time

import pytest
from aiohttp import web

from runs.models import Run
from tests.support.chat_apps import work
from tests.support.loopback import serving
from tests.support.model_server import say
from tests.support.teams import OTHER_TENANT, TENANT, key
from triggers.chat_apps.models import Bot, Incoming

pytestmark = pytest.mark.usefixtures("dedicated")


@pytest.fixture
def hello(teams):
    return teams.write("visitor", "Hello")


@pytest.fixture
def elsewhere():
    """A server that is not the Bot Connector, and the requests that reach it."""
    seen = []

    async def note(request):
        seen.append(request.path)
        return web.json_response({"id": "1"})

    with serving(note) as origin:
        yield f"{origin}/amer/", seen


def test_request_needs_the_bot_frameworks_token_for_this_bot(teams, hello):
    tokens = {
        "none": "",
        "garbage": "a.b.c",
        "unsigned": teams.token(algorithm="none"),
        "symmetric": teams.token(algorithm="HS256", signer="x" * 32),
        "another key": teams.token(signer=key("another")),
        "another bot": teams.token(aud=OTHER_TENANT),
        "the app's own issuer": teams.token(iss=f"https://sts.windows.net/{TENANT}/"),
        "expired": teams.token(exp=time.time() - 400),
        "not yet valid": teams.token(nbf=time.time() + 400),
        "everlasting": teams.token(exp=None),
        "no service URL": teams.token(serviceurl=None),
    }
    answers = {name: teams.deliver(hello, token).status_code for name, token in tokens.items()}
    assert answers == dict.fromkeys(tokens, 401)
    assert not Incoming.objects.exists()
    assert teams.deliver(hello, teams.token(exp=time.time() - 100)).status_code == 200


@pytest.mark.parametrize("path", ["/teams/acme/messages", "/teams/acme/nothing/messages"])
def test_missing_bot_looks_like_a_wrong_token(teams, hello, path):
    teams.path = path
    assert teams.deliver(hello).status_code == 401


def test_key_must_be_endorsed_for_teams(teams, hello):
    teams.endorsements = ["webchat", "directline"]
    assert teams.deliver(hello).status_code == 403


def test_web_chat_where_senders_name_themselves_is_refused(teams, hello):
    teams.endorsements.append("webchat")
    assert teams.deliver(hello | {"channelId": "webchat"}).status_code == 403


def test_keys_that_cannot_be_read_mean_try_again(teams, hello):
    teams.fail("keys", 502)
    assert [teams.deliver(hello).status_code for _ in range(3)] == [503, 200, 200]
    assert teams.calls == ["keys", "keys"]


def test_service_url_must_be_the_one_in_the_token(teams, hello, elsewhere, settings):
    url, seen = elsewhere
    settings.PINKFISH_TEAMS_SERVICE_URLS.append(url)
    assert teams.deliver(hello | {"serviceUrl": url}).status_code == 403
    work()
    assert seen == []


@pytest.mark.parametrize("suffix", ["0/", ".example/", "@example/"])
def test_signed_service_url_must_also_be_listed(teams, hello, settings, suffix):
    url = settings.PINKFISH_TEAMS_SERVICE_URLS[0] + suffix
    answer = teams.deliver(hello | {"serviceUrl": url}, teams.token(serviceurl=url))
    assert (answer.status_code, Incoming.objects.count()) == (403, 0)
    assert "is not in PINKFISH_TEAMS_SERVICE_URLS" in Bot.objects.get().problem


def test_token_does_not_follow_a_redirect(teams, model, elsewhere):
    url, seen = elsewhere
    model.script(say("Hi."))
    teams.fail("member", 307, Location=url)
    teams.say("visitor", "Hello")
    assert (seen, teams.texts()) == ([], ["<p>Hi.</p>"])


def test_activity_of_another_tenant_runs_nothing_and_gets_no_reply(teams):
    teams.say("visitor", "Hello", tenant=OTHER_TENANT)
    assert (Run.objects.count(), teams.calls) == (0, ["keys", "token"])
    assert Bot.objects.get().problem == "An event from another workspace was ignored."


def test_malformed_or_oversized_activity_is_refused(teams, hello):
    changes = [{"from": None}, {"text": 7}, {"timestamp": "noon"}, {"value": [1]}, {"entities": 1}]
    assert {teams.deliver(hello | each).status_code for each in changes} == {400}
    assert teams.deliver([hello]).status_code == 400
    assert teams.deliver(hello | {"text": "x" * 2_000_000}).status_code == 413
