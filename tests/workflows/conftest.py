import pytest

from tests.support import make


@pytest.fixture
def account(builder, crm):
    """The builder's own connection to the CRM."""
    return make.connection(builder, crm)
