from datetime import date
from types import SimpleNamespace

import pytest

from agents.models import LanguageModel
from tests.support import real_model


@pytest.fixture(autouse=True)
def same_prompts_every_day(monkeypatch):
    monkeypatch.setattr("agents.loop.turns.timezone", SimpleNamespace(now=lambda: date(2026, 3, 2)))


@pytest.fixture
def granite(organization):
    """Makes the real model the organization's."""
    with real_model.serve_model() as url:
        yield LanguageModel.objects.create(
            organization=organization,
            slug="default",
            name="Granite",
            provider="openai-compatible",
            model="granite",
            base_url=url,
            context_tokens=real_model.CONTEXT_TOKENS,
        )
