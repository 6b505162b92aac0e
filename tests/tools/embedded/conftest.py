import pytest

from tests.support import make
from tests.support.calls import call_tool


@pytest.fixture
def context(builder):
    return make.context(builder)


@pytest.fixture
def use(context):
    """Calls a tool that must succeed, and returns its result as data."""

    def use(tool, /, context=context, **arguments):
        record = call_tool(context, tool, arguments)
        assert record.status == "succeeded", record.summary
        return record.result.value

    return use


@pytest.fixture
def failure(context):
    """Calls a tool that must not succeed, and returns what its caller is told."""

    def failure(tool, /, context=context, **arguments):
        record = call_tool(context, tool, arguments)
        assert record.is_error, record.summary
        return record.summary

    return failure
