from dataclasses import dataclass, field

import pytest

from agents.llm.messages import ModelSettings, ToolOffer, UserMessage
from core.event_loop import wait_for
from tests.support.model_server import ModelServer

MODELS = {
    "openai": "gpt-6.1-sol",
    "anthropic": "claude-sonnet-5-5",
    "google": "gemini-flash-latest",
    "ollama": "qwen3",
    "openai-compatible": "some-model",
}
WHOAMI = ToolOffer("crm_whoami", "Who am I", "Names the account.", {"type": "object"})


@dataclass
class Model:
    """One kind of provider, pointed at the stand-in."""

    provider: str
    server: ModelServer
    tries: list = field(default_factory=list)

    def settings(self, **changes):
        usual = {"base_url": self.server.url_for(self.provider), "api_key": self.server.key}
        return ModelSettings(
            self.provider, **{"model": MODELS.get(self.provider)} | usual | changes
        )

    def stream(self, *history, tools=(WHOAMI,), instructions="Be brief.", **changes):
        from agents.llm.turn import stream_turn

        history = history or [UserMessage("Hello")]
        return stream_turn(self.settings(**changes), instructions, history, tools, self.tries)

    def turn(self, *history, **options):
        async def read():
            return [event async for event in self.stream(*history, **options)]

        return wait_for(read())

    def reply(self, *history, **options):
        return self.turn(*history, **options)[-1]


@pytest.fixture
def server(model_server, monkeypatch):
    monkeypatch.setattr("agents.llm.turn.BACKOFF_SECONDS", (0, 0, 0, 0))
    return model_server


@pytest.fixture
def models(server):
    return {provider: Model(provider, server) for provider in MODELS}


@pytest.fixture(params=MODELS)
def model(request, models):
    """Each provider in turn."""
    return models[request.param]


@pytest.fixture
def compatible(models):
    return models["openai-compatible"]
