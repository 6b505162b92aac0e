"""Every test has an organization with an admin, a builder and a teammate, and an outsider."""

import gc

import pytest
from django.test import Client, TransactionTestCase

from accounts.audit import OPERATOR
from accounts.members import add_member, create_organization
from tests.support import make
from tests.support.database_work import empty_tables

pytest_plugins = ["tests.support.live"]
# Only `make test-model` runs it, by name.
collect_ignore = ["real_model"]


def pytest_configure():
    # Django's own way makes every content type and permission anew after each test that commits.
    TransactionTestCase._fixture_teardown = lambda _: empty_tables()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    # Once started, Playwright owns this thread's event loop.
    items.sort(key=lambda item: "browser" in item.fixturenames)


def pytest_collection_finish():
    # The modules stay to the end, so the collector need not walk them again and again.
    gc.freeze()


def pytest_itemcollected(item):
    if "browser" in item.fixturenames:
        item.add_marker(pytest.mark.peers)
    database = item.get_closest_marker("django_db")
    # A test that commits has threads, locks or a queue in it.
    if "transactional_db" in item.fixturenames or (database and database.kwargs.get("transaction")):
        item.add_marker(pytest.mark.postgres)


@pytest.fixture
def organization(db):
    return create_organization(OPERATOR, "acme", "Acme")


@pytest.fixture
def admin(organization):
    return add_member(OPERATOR, organization, "admin@example.com", "admin")


@pytest.fixture
def builder(organization):
    return add_member(OPERATOR, organization, "builder@example.com")


@pytest.fixture
def teammate(organization):
    return add_member(OPERATOR, organization, "teammate@example.com")


@pytest.fixture
def outsider(db):
    """An admin, but of another organization."""
    elsewhere = create_organization(OPERATOR, "elsewhere", "Elsewhere")
    return add_member(OPERATOR, elsewhere, "outsider@example.com", "admin")


@pytest.fixture
def signed_in():
    def client_of(member):
        client = Client()
        client.force_login(member.user)
        return client

    return client_of


@pytest.fixture(scope="session")
def running_upstream():
    from tests.support.upstream import Upstream

    keys = {f"{name}-key": name for name in ("builder", "teammate", "service")}
    with Upstream(keys=keys) as upstream:
        yield upstream


@pytest.fixture
def upstream(running_upstream):
    """A real MCP server that knows builder-key, teammate-key and service-key."""
    running_upstream.reset()
    return running_upstream


@pytest.fixture(scope="session")
def running_model_server():
    from tests.support.model_server import ModelServer

    with ModelServer() as server:
        yield server


@pytest.fixture
def model_server(running_model_server):
    running_model_server.reset()
    return running_model_server


@pytest.fixture
def model(organization, model_server):
    """Makes the stand-in the organization's model, and returns it for scripting."""
    make.language_model(organization, model_server)
    return model_server


@pytest.fixture
def crm(builder, upstream):
    """`upstream` as the server `crm`: shared with everyone, tools listed, nobody connected."""
    return make.server(builder, upstream, slug="crm", name="CRM")


@pytest.fixture(scope="session")
def marked_upstream():
    from tests.support.scene import SECRET
    from tests.support.upstream import Upstream

    with Upstream(keys={SECRET: "marked", "builder-key": "builder"}) as upstream:
        yield upstream


@pytest.fixture
def scene(builder, teammate, admin, marked_upstream, model_server, settings):
    """One of everything, for the tests that visit every route."""
    from tests.support.scene import set_scene

    settings.PINKFISH_RATE_LIMIT = "100000/m"
    set_scene(builder, teammate, admin, marked_upstream, model_server)
