import pytest

from agents.models import LanguageModel
from tests.support import make


@pytest.fixture
def priced(model):
    """The stand-in, at $1 for a thousand tokens in and $2 for a thousand out."""
    LanguageModel.objects.update(input_usd=1000, output_usd=2000)
    return model


@pytest.fixture
def agent(builder):
    return make.agent(builder)
