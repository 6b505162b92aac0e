"""A server's questions in a run."""

import asyncio

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from connections.client import Endpoint
from connections.client.exchange import Exchange, Listener, link_host
from core.event_loop import wait_for
from tests.support import make
from tests.support.model_server import call, say
from tests.support.talking_upstream import LINK, NAME, TalkingUpstream


@pytest.fixture(params=["modern", "stateful"])
def upstream(request):
    with TalkingUpstream(
        {"builder-key": "builder"}, stateful=request.param == "stateful"
    ) as server:
        yield server


def test_where_nobody_watches_a_question_is_declined(builder, crm, upstream, model):
    make.connection(builder, crm)
    model.script(call("crm_elicitation", {}), say("Done."))
    run = make.chat(builder, make.agent(builder, crm), surface="api")
    assert "declined. Nobody is there to answer." in run.calls().get().summary
    assert upstream.finished == [{"name": {"action": "decline"}}]


def test_a_calls_time_limit_stands_still_while_a_person_is_asked():
    deadlines = []

    async def ask(questions):
        deadlines.append(exchange.limit.when())
        return {key: {"action": "cancel"} for key in questions}

    async def work():
        async with asyncio.timeout(60) as exchange.limit:
            await exchange.answer({"name": NAME})
            deadlines.append(exchange.limit.when())

    exchange = Exchange(Endpoint("crm", "CRM"), Listener(ask=ask, modes=["form"]))
    wait_for(work())
    assert deadlines[0] is None and deadlines[1] is not None


@pytest.mark.parametrize("upstream", ["stateful"], indirect=True)
def test_in_a_chat_a_question_is_a_card_that_names_its_server(
    open_page, builder, crm, upstream, model
):
    import agents.llm.turn  # noqa: F401  (slow, and would count against the waits)

    make.connection(builder, crm)
    tools = ("sign", "elicitation_sep1330_enums", "pay", "elicitation")
    model.script(*(call(f"crm_{name}", {}) for name in tools), say("Done."))
    page = open_page(builder, reverse("chat:new", args=[make.agent(builder, crm).slug]))
    page.get_by_role("textbox", name="Message", exact=True).fill("Sign it")
    page.keyboard.press("Enter")
    card = page.locator(".pause[data-state=PENDING]")

    def press(button, after):
        expect(card).to_contain_text(f"CRM asks: {after}")
        card.get_by_role("button", name=button).click()

    expect(card).to_contain_text("CRM asks: What is your name?")
    page.reload()
    card.get_by_label("Name").fill("Ada")
    press("Continue", "What is your name?")
    press("Decline", "Are you sure?")
    card.get_by_label("Legacy enum").select_option(label="B")
    press("Continue", "Choose.")
    expect(card.get_by_role("link", name="Open pay.example")).to_have_attribute("href", LINK)
    press("Continue", "Pay for the order.")
    expect(card).to_contain_text("What is your name?")
    page.get_by_role("button", name="Stop").click()
    expect(card).to_have_count(0)
    signed, chosen, paid = upstream.finished[:3]
    assert signed == {
        "name": {"action": "accept", "content": {"name": "Ada"}},
        "sure": {"action": "decline"},
    }
    assert chosen["all"]["content"]["legacyEnum"] == "opt2"
    assert paid == {"pay": {"action": "accept"}}
    assert [each.tool for each in upstream.calls] == list(tools)


@pytest.mark.parametrize(
    ("url", "host"),
    [
        (LINK, "pay.example"),
        ("https://bücher.example/", "xn--bcher-kva.example"),
        ("https://pay.example@other.example/", ""),
        ("https://other.example\\.pay.example/", ""),
        ("javascript:alert(1)", ""),
    ],
)
def test_a_link_is_shown_only_with_the_host_that_it_opens(url, host):
    assert link_host(url) == host
