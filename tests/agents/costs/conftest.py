import pytest

from accounts.members import set_team_members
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


@pytest.fixture
def team(organization, builder):
    made = organization.teams.create(slug="sales", name="Sales")
    set_team_members("operator", made, [builder])
    return made
