from types import SimpleNamespace

import pytest
from mcp import MCPError
from mcp_types import INTERNAL_ERROR

from tests.support import make
from tests.support.upstream import taking
from tests.support.workflows import tool_error
from tools.servers.sync import sync_server


@pytest.fixture
def account(builder, crm):
    """The builder's own connection to the CRM."""
    return make.connection(builder, crm)


@pytest.fixture
def ledger(account, upstream):
    """The tool `crm_post`. It refuses the names in `closed`, and loses its answer for `lost`."""
    ledger = SimpleNamespace(posted=[], closed=set(), lost=set())

    def post(call):
        if (name := call.arguments["name"]) in ledger.closed:
            return tool_error()
        ledger.posted.append(name)
        if name in ledger.lost:
            raise MCPError(INTERNAL_ERROR, "The answer was lost.")
        return {"id": name.upper()}

    upstream.add_tool("post", schema=taking(name="string"), handler=post)
    sync_server(account.server, account)
    return ledger
