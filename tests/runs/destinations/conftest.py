from functools import partial

import pytest

from accounts.sign_in.domains import claim_domain, verify_domain
from tests.support import make
from tests.support.upstream import ADDITIVE, READ_ONLY, Upstream
from tests.support.workflows import tool_error
from tools.embedded.allowed_domains import allow_domain
from tools.tool_settings import change_tool_setting, set_trusted_results

READS = ("read_mail", "search_crm", "find_contact", "search_web", "open_page")
WRITES = (
    *("send_mail", "reply", "post", "pay", "request"),
    *("create_event", "create_lead", "create_ticket", "share_file"),
    *("invite_user", "update_contact"),
)


class Office:
    """Two real MCP servers, `office` and the trusted `people`, whose tools only take notes."""

    def __init__(self, upstreams):
        self.upstreams, self.results = upstreams, {}
        for slug, names in {"office": READS + WRITES, "people": ("find",)}.items():
            upstreams[slug].tools.clear()
            for name in names:
                upstreams[slug].add_tool(
                    name,
                    annotations=ADDITIVE if name in WRITES else READ_ONLY,
                    handler=partial(self._answer, f"{slug}_{name}"),
                )
            upstreams[slug].tools[names[0]][0]["title"] = names[0].replace("_", " ").capitalize()

    def _answer(self, name, call):
        result = self.results.get(name, {"received": call.arguments})
        result = result(call.arguments) if callable(result) else result
        is_error = isinstance(result, dict) and "error" in result
        return tool_error(result["error"]) if is_error else result

    @property
    def calls(self):
        return self.upstreams["office"].calls

    @property
    def recipients(self):
        return [each.arguments["to"] for each in self.calls if each.tool == "send_mail"]


@pytest.fixture(scope="module")
def running_office():
    with Upstream() as office, Upstream() as people:
        yield Office({"office": office, "people": people})


@pytest.fixture
def office(running_office, admin, builder):
    running_office.results = {}
    running_office.calls.clear()
    running_office.servers = office, people = [
        make.server(admin, upstream, slug=slug, name=slug.title(), auth="none")
        for slug, upstream in running_office.upstreams.items()
    ]
    verify_domain(claim_domain(admin, admin.organization, "acme.example"))
    allow_domain(admin, admin.organization, "partner.example")
    set_trusted_results(admin, people, True)
    change_tool_setting(admin, office.tools.get(name="post"), destinations=["channel"])
    change_tool_setting(admin, office.tools.get(name="pay"), destinations=["account"])
    return running_office
