import pytest

from tests.support import workflows
from tests.support.dns_server import DnsServer
from tests.support.kinds import configured

TEXT = {"type": "string"}


@pytest.fixture(autouse=True)
def inbound_domain(settings):
    settings.PINKFISH_INBOUND_DOMAIN = "in.example.com"


@pytest.fixture(autouse=True)
def dns(monkeypatch):
    with DnsServer() as server:
        monkeypatch.setattr("dns.resolver.default_resolver", server.resolver())
        yield server


@pytest.fixture
def intake(builder):
    """A workflow that takes all of a mail."""
    inputs = {"sender": TEXT, "subject": TEXT, "text": TEXT, "attachments": {"type": "array"}}
    return workflows.workflow(builder, {"id": "nothing", "code": "1"}, inputs=inputs)


@pytest.fixture
def inbox(builder, intake):
    return configured(builder, "email", intake)
