import pytest

from tests.support import make
from tests.support.calls import call_tool
from tests.support.rest_apis import recording


@pytest.fixture
def api():
    with recording() as running:
        yield running


@pytest.fixture
def context(builder):
    return make.context(builder)


@pytest.fixture
def call(context):
    return lambda tool, /, **arguments: call_tool(context, f"shop_{tool}", arguments)
