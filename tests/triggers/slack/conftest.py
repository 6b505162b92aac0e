import pytest

from tests.support import make
from tests.support.slack import WITH_SOCKET, Slack


@pytest.fixture
def slack(settings):
    with Slack().running(settings) as running:
        yield running


@pytest.fixture
def agent(builder, model):
    return make.agent(builder)


@pytest.fixture
def crm_agent(builder, crm, model):
    return make.agent(builder, crm)


@pytest.fixture
def shared(slack, admin, teammate):
    return slack.install_shared(admin, WITH_SOCKET)


@pytest.fixture
def dedicated(slack, builder, agent):
    return slack.install_dedicated(builder, agent)
