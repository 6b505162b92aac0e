import pytest
from django.http import HttpResponseRedirect
from django.urls import reverse

from accounts.models import Level
from accounts.sharing import share, unshare
from approvals.cards import render_card
from approvals.models import Pause
from connections.models import Connection, Server
from tests.support import make, oauth
from tests.support.authorization_server import AuthorizationServer
from tests.support.model_server import call, say
from tools.servers.sync import sync_server


@pytest.fixture
def ask(builder, teammate, crm, model):
    """The teammate's run, carried on until it waits, and its pause."""

    def start(server=crm):
        model.script(call(f"{server.slug}_whoami"), say("Done."))
        run = make.chat(teammate, make.agent(builder, server))
        return run, Pause.objects.pending().get()

    return start


def post(client, route, pause, **data):
    return client.post(reverse(f"tools:{route}", args=[pause.pk]), data)


def test_key_entered_in_the_card_lets_the_same_run_go_on(ask, teammate, signed_in, upstream):
    Server.objects.update(description="Try the key demo-west.")
    run, pause = ask()
    card = render_card(pause, teammate)
    assert "Connection Required" in card
    assert "Try the key demo-west." in card

    refused = post(signed_in(teammate), "enter_key", pause, key="mistyped-key")
    assert (refused.status_code, refused.text) == (409, "CRM did not accept this key.")
    assert "Connected" in post(signed_in(teammate), "enter_key", pause, key="teammate-key\n").text
    assert make.work(run).status == "succeeded"
    assert [each.credential for each in upstream.calls] == ["teammate-key"]


def test_card_reconnects_rather_than_adding_an_account(ask, teammate, crm, signed_in, upstream):
    make.connection(teammate, crm, "expired-key")
    run, pause = ask()
    assert "“expired account” no longer works" in render_card(pause, teammate)
    post(signed_in(teammate), "enter_key", pause, key="teammate-key")
    assert make.work(run).status == "succeeded"
    assert upstream.calls[-1].credential == "teammate-key"
    assert Connection.objects.count() == 1


def test_picker_takes_only_a_connection_that_is_still_usable(
    ask, builder, teammate, crm, signed_in, upstream
):
    own, lent = make.connection(teammate, crm), make.connection(builder, crm)
    private = make.connection(builder, crm, "service-key")
    share(builder, lent, teammate, Level.RUN)
    run, pause = ask()
    unshare(builder, lent, teammate)
    client = signed_in(teammate)
    for chosen in (lent.pk, private.pk, "nonsense"):
        assert post(client, "pick_connection", pause, connection=chosen).status_code == 409
    post(client, "pick_connection", pause, connection=own.pk)
    assert make.work(run).status == "succeeded"
    assert [each.credential for each in upstream.calls] == ["teammate-key"]


@pytest.mark.parametrize("route", ["enter_key", "sign_in", "pick_connection"])
def test_only_the_person_who_is_asked_can_use_the_card(ask, admin, signed_in, route):
    _, pause = ask()
    assert post(signed_in(admin), route, pause, key="service-key").status_code == 404


def test_card_starts_oauth_and_comes_back_to_its_page(ask, builder, teammate, signed_in):
    client = signed_in(teammate)
    with AuthorizationServer() as provider:
        server = oauth.oauth_server(builder, provider.upstream.url, "Docs")
        assert sync_server(server, oauth.connect(signed_in(builder), server))
        run, pause = ask(server)
        here = {"HX-Request": "true", "HX-Current-URL": "http://testserver/chat/42/"}
        started = client.post(reverse("tools:sign_in", args=[pause.pk]), headers=here)
        back = oauth.approve(HttpResponseRedirect(started["HX-Redirect"]))
        assert client.get(back).url == "/chat/42/"
        assert make.work(run).status == "succeeded"
    assert run.calls().get().connection_id == teammate.connections.get().pk
