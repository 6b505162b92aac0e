"""A real model finds its way among many tools. `make test-model` runs it."""

from itertools import product

import pytest

from agents.coworker import coworker_of
from tests.support import make
from tests.support.upstream import READ_ONLY, Upstream, taking
from tools.embedded.provider import embedded_tool_settings

pytestmark = [pytest.mark.peers, pytest.mark.timeout(400)]

THINGS = "invoice order ticket parcel contract booking refund lease claim quote"
FACTS = "status owner total history priority currency deadline address category rating"


def test_coworker_finds_and_calls_the_right_tool_among_100(admin, teammate, granite):
    # They would come only after the call, and make the model read much of its prompt again.
    settings = embedded_tool_settings(admin.organization)
    settings.filter(name__startswith="data-analysis").update(enabled=False)
    with Upstream() as upstream:
        upstream.tools.clear()
        for thing, fact in product(THINGS.split(), FACTS.split()):
            upstream.add_tool(
                f"get_{thing}_{fact}",
                description=f"Get the {fact} of one {thing}.",
                schema=taking(number="integer"),
                annotations=READ_ONLY,
                handler=lambda call: "Held at customs in Bergen",
            )
        assert make.server(admin, upstream, name="Office", auth="none").tools.count() == 100
        coworker = coworker_of(admin.organization_id)
        run = make.chat(teammate, coworker, "What is the status of parcel 4821?")
    print([turn.reply["input_tokens"] for turn in run.turns.all()], "tokens read")
    assert run.status == "succeeded", run.error
    called = [(each.tool, each.arguments) for each in upstream.calls]
    assert called == [("get_parcel_status", {"number": 4821})], run.output
    assert "customs" in run.output.lower()
