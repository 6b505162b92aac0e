"""An agent's test with a real model. `make test-model` runs it."""

import pytest

from agents.testing.actions import add_case
from agents.testing.cases import Case
from pinkfish.agent_tests.results import Suite, run_tests
from tests.support import make
from tests.support.upstream import READ_ONLY, Upstream, taking

pytestmark = [pytest.mark.peers, pytest.mark.timeout(400)]

TOOL = "office_get_parcel_status"


def test_the_model_answers_from_a_sample_and_the_server_gets_no_call(admin, granite):
    with Upstream() as upstream:
        upstream.add_tool(
            "get_parcel_status",
            description="Get the status of one parcel.",
            schema=taking(number="integer"),
            annotations=READ_ONLY,
            handler=lambda call: "Held at customs in Bergen",
        )
        office = make.server(admin, upstream, name="Office", auth="none")
        agent = make.agent(admin, office, only=["get_parcel_status"])
        case = Case(
            message="What is the status of parcel 4821?",
            results={TOOL: "Delivered in Lisbon"},
            calls=[TOOL],
            reply_contains=["Lisbon"],
        )
        add_case(admin, agent, case)
        run_tests(admin, agent)
        make.work()
    [row] = Suite(admin, agent).rows
    assert (row.draft.reasons, row.has_passed, upstream.calls) == ([], True, [])
