import pytest

from tests.support import make
from tests.support.calls import call_tool


@pytest.fixture
def build(builder):
    """Call a builder tool as a token of scope build does. Gives its answer, or its error's text."""

    def call(tool, by=builder, token="Laptop", **arguments):
        context = make.context(by, scope="gateway", token_scope="build", token_name=token)
        record = call_tool(context, f"builder_{tool}", arguments)
        return record.summary if record.is_error else record.result.value

    return call
