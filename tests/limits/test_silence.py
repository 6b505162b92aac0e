"""Services that take a connection and then say nothing."""

import asyncio
import socket

import httpx2
import pytest
from aiohttp import web
from ddgs.engines import ENGINES

from agents.llm import providers, turn
from agents.llm.messages import ModelError, ModelSettings
from core.event_loop import wait_for
from tests.support.loopback import serving
from tests.support.slack import Slack
from tests.support.teams import Teams
from tests.tools.embedded.conftest import context, failure, use  # noqa: F401
from tools.embedded.services import web_search
from triggers.chat_apps.adapter import ChatAppUnavailable
from triggers.slack import client as slack_client
from triggers.teams import client as teams_client


@pytest.fixture
def slow():
    """A server that answers after 3 s, which is within every real limit and library default."""

    async def answer(_):
        await asyncio.sleep(3)
        page = '<div class="result__body"><h2>Late</h2><a href="https://example.com/">A</a></div>'
        return web.Response(text=page, content_type="text/html")

    with serving(answer) as origin:
        yield origin


def test_a_request_that_slack_does_not_answer_is_left_for_later(admin, slow, settings, monkeypatch):
    with Slack().running(settings) as slack:
        bot = slack.install_shared(admin)
    settings.PINKFISH_SLACK_API_URL = f"{slow}/api/"
    monkeypatch.setattr(slack_client, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(ChatAppUnavailable, match="in time"):
        slack_client.call(bot, "auth_test")


def test_a_request_that_teams_does_not_answer_is_left_for_later(admin, slow, settings, monkeypatch):
    with Teams().running(settings) as teams:
        bot = teams.install_shared(admin)
    settings.PINKFISH_TEAMS_SERVICE_URLS = [slow]
    monkeypatch.setattr(teams_client, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(ChatAppUnavailable, match="in time"):
        teams_client.Connector(bot, {"service_url": f"{slow}/", "conversation": "a:1"}).send("Hi")


def test_a_keyless_engine_that_does_not_answer_is_passed_over(failure, slow, settings, monkeypatch):
    settings.PINKFISH_SEARXNG_URL = ""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(web_search, "KEYLESS_SECONDS", 0.05)
    for name in web_search.KEYLESS_ENGINES:
        monkeypatch.setattr(ENGINES["text"][name], "search_url", f"{slow}/{name}")
    assert "did not answer" in failure("web-search_search", q="a")


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "ollama"])
def test_a_provider_has_less_time_to_connect_than_to_answer(provider, monkeypatch):
    monkeypatch.setattr(providers, "_TIMEOUT", httpx2.Timeout(300, connect=0.05))
    monkeypatch.setattr(turn, "CHECK_SECONDS", 20)
    # Nothing accepts, so the TLS handshake never ends.
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        model = ModelSettings(provider, "deaf", f"https://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(ModelError, match="did not accept a connection in time"):
            wait_for(turn.check_model(model))
