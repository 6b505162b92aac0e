import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from core.errors import Refused
from runs.models import Run
from tests.support import make, triggers, workflows
from tests.support.model_server import call, say
from tests.support.triggers import COMPANY, KEY, LEAD
from tools.embedded.models import Memory
from triggers.callers.verification import delete_provider
from triggers.firing.start import fire
from triggers.models import IdentityProvider

HOOK = "/hooks/acme/verified"


@pytest.fixture
def provider(organization, issuer):
    return issuer.trusted_by(organization)


@pytest.fixture
def verified(builder, account, provider):
    flow = workflows.workflow(builder, LEAD, inputs=COMPANY, output="{{ inputs._verified.email }}")
    return triggers.trigger(builder, "webhook", flow, slug="verified", identity_provider=provider)


def headers(token):
    return {"X-API-Key": KEY, "X-Identity-Token": token, "Idempotency-Key": "1"}


def post(client, token):
    return client.post(HOOK, {"company": "Initech"}, headers=headers(token))


def test_claims_arrive_as_data_and_never_change_whose_account_is_used(
    verified, issuer, teammate, crm, client, upstream
):
    make.connection(teammate, crm)
    post(client, issuer.token(email=teammate.email))
    run = make.work(Run.objects.get())
    assert (run.output, run.started_by, run.run_as) == (
        teammate.email,
        teammate.email,
        verified.owner,
    )
    assert [each.credential for each in upstream.calls] == ["builder-key"]


def test_a_token_that_does_not_hold_starts_nothing(verified, issuer, client):
    tokens = {
        "missing": "",
        "garbage": "a.b.c",
        "expired": issuer.token(exp=time.time() - 3600),
        "endless": issuer.token(exp=None),
        "other issuer": issuer.token(iss="https://id.example.net"),
        "part of the issuer": issuer.token(iss="https://id"),
        "other audience": issuer.token(aud="elsewhere"),
        "no subject": issuer.token(None),
        "other key": issuer.token(key=ec.generate_private_key(ec.SECP256R1())),
        "other curve": issuer.token(key=ec.generate_private_key(ec.SECP384R1()), algorithm="ES384"),
        "symmetric": issuer.token(key="k" * 32, algorithm="HS256"),
        "unsigned": issuer.token(algorithm="none"),
    }
    assert {
        name: post(client, token).status_code for name, token in tokens.items()
    } == dict.fromkeys(tokens, 401)
    assert not Run.objects.exists()


def test_callers_share_neither_runs_nor_delivery_ids(verified, issuer, client):
    first, second = (post(client, issuer.token(subject)) for subject in ("a", "b"))
    assert first.json()["id"] != second.json()["id"]
    reads = [client.get(first["Location"], headers=headers(issuer.token(each))) for each in "ab"]
    assert [each.status_code for each in reads] == [200, 404]


def test_keys_are_cached_and_a_new_one_is_fetched_but_not_for_every_stranger(
    verified, issuer, client
):
    assert [post(client, issuer.token()).status_code for _ in range(2)] == [202, 202]
    assert issuer.fetches == 1
    issuer.rotate("second")
    assert post(client, issuer.token()).status_code == 202
    issuer.key_id = "unknown"
    assert (post(client, issuer.token()).status_code, issuer.fetches) == (401, 2)


def test_a_provider_that_is_down_or_private_admits_nobody(verified, issuer, client, settings):
    issuer.is_down = True
    assert post(client, issuer.token()).status_code == 503
    issuer.is_down, settings.PINKFISH_OUTBOUND_ALLOW = False, []
    assert (post(client, issuer.token()).status_code, issuer.fetches) == (503, 1)


def test_an_agent_learns_the_claims_from_its_instructions(builder, provider, issuer, model, client):
    triggers.trigger(
        builder, "agent_api", make.agent(builder), slug="verified", identity_provider=provider
    )
    model.script(say("Hello."))
    client.post(
        f"{HOOK}/messages",
        {"message": "Hi"},
        "application/json",
        headers=headers(issuer.token("c-7")),
    )
    make.work()
    assert '"sub": "c-7"' in model.requests[0].instructions


def test_an_admin_adds_a_provider_with_https_keys_only(admin, signed_in):
    fields = {"name": "Staff", "issuer": "https://id.example", "audience": "pinkfish"}
    for scheme in ("http", "https"):
        signed_in(admin).post(
            "/admin/identity-providers/add/", fields | {"jwks_url": f"{scheme}://id.example/keys"}
        )
    assert IdentityProvider.objects.get(slug="staff").jwks_url == "https://id.example/keys"


def test_a_provider_in_use_cannot_be_deleted(verified, provider, admin):
    with pytest.raises(Refused, match="verify their callers"):
        delete_provider(admin, provider)


class TestMemory:
    REMEMBER = ("agent-memory_remember", {"key": "salary", "text": "90,000"})

    @pytest.fixture
    def agent(self, builder):
        return make.agent(builder, "service:agent-memory")

    @pytest.mark.parametrize("kind", ["webhook", "agent_api", "a2a"])
    def test_a_caller_who_is_not_verified_has_none(self, builder, agent, model, kind):
        model.script(call(*self.REMEMBER), say("I cannot."))
        make.work(fire(triggers.trigger(builder, kind, agent), {"message": "Remember"}).run)
        assert self.REMEMBER[0] not in model.requests[0].tool_names
        assert not Memory.objects.exists()

    @pytest.mark.parametrize("callers", [[None], ["a", "b", "a"]], ids=["unverified", "verified"])
    def test_an_agent_step_never_has_the_creators_or_another_callers(
        self, builder, agent, model, callers
    ):
        model.script(call(*self.REMEMBER), say("Noted."))
        make.chat(builder, agent)
        step = {"id": "ask", "agent": agent.slug, "message": "Go"}
        hook = triggers.trigger(builder, "webhook", workflows.workflow(builder, step))
        seen = []
        for caller in callers:
            model.script(call("agent-memory_recall", {}), call(*self.REMEMBER), say("Done."))
            claims = caller and {"iss": "https://id.example", "sub": caller}
            assert make.work(fire(hook, {}, claims=claims).run).status == "succeeded"
            seen.append("90,000" in model.requests[-1].tool_results[0])
        assert seen == [False, False, True][: len(callers)]
