import pytest

from connections import client
from core.event_loop import wait_for
from tests.support.authorization_server import AuthorizationServer
from tests.support.oauth import oauth_server


@pytest.fixture(autouse=True)
def close_sessions():
    yield
    wait_for(client.close_all())


@pytest.fixture
def provider():
    with AuthorizationServer() as running:
        yield running


@pytest.fixture
def server(builder, provider):
    return oauth_server(builder, provider.upstream.url)
