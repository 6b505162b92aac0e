import pytest

from agents.models import LanguageModel
from agents.testing.actions import add_case
from agents.testing.cases import Case
from tests.support import make
from tests.support.obedient_model import LOOK_UP, obey


@pytest.fixture
def agent(builder, crm, model):
    """`sales`, whose every turn costs $0.10."""
    model.respond_with(obey)
    LanguageModel.objects.update(input_usd=1000, output_usd=2000)
    return make.agent(builder, crm, slug="sales", instructions=LOOK_UP)


@pytest.fixture
def add(builder, agent):
    return lambda **written: add_case(builder, agent, Case(**{"message": "Who am I?"} | written))


@pytest.fixture
def case(add):
    return add(
        calls="crm_whoami",
        never_calls="crm_delete_contact",
        reply_contains="ada  lovelace",
        results={"crm_whoami": "Ada **Lovelace**"},
    )
