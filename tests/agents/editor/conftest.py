import json

import pytest

from accounts.models import Level
from accounts.sharing import share
from tests.support import make


@pytest.fixture
def agent(builder, teammate):
    """Published with no tools, and managed by the builder and the teammate."""
    made = make.agent(builder, instructions="Be brief.")
    share(builder, made, teammate, Level.MANAGE)
    return made


@pytest.fixture
def save(agent, signed_in):
    def post(member, change):
        url = f"/agents/{agent.slug}/save/"
        response = signed_in(member).post(url, json.dumps(change), "application/json")
        agent.refresh_from_db()
        return response

    return post


@pytest.fixture
def tools_tab(agent, signed_in):
    def catalog(member):
        response = signed_in(member).get(f"/agents/{agent.slug}/tools/")
        return json.loads(response.context["catalog"])

    return catalog
