import pytest

from tests.support import make
from tests.support.gateway import Caller


@pytest.fixture
def address(running_site, transactional_db, settings):
    """`site`, without the worker that the gateway does not use."""
    settings.PINKFISH_URL = running_site
    return running_site


@pytest.fixture
def caller(address, builder):
    return Caller(address, builder)


@pytest.fixture
def connected(address, builder, crm):
    return make.connection(builder, crm)
