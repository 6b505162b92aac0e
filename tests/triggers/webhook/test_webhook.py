import asyncio
import gzip
import hmac
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx2
import pytest
from django.core.cache import cache
from django.core.files.uploadedfile import SimpleUploadedFile
from standardwebhooks import Webhook

from accounts.models import Level
from accounts.sharing import share
from approvals.models import Pause
from approvals.public_links import public_link
from core.event_loop import run_on_loop
from runs.models import Run
from tests.support import make, triggers, workflows
from tests.support.triggers import COMPANY, KEY, LEAD
from tests.support.waiting import wait_for_status, wait_until
from tools.servers.sync import sync_server
from triggers.callers import deferred_responses
from triggers.callers.admission import MAX_BODY_BYTES
from triggers.callers.keys import form_key, rotate_key, set_key
from triggers.firing.start import fire_by_hand

HOOK = "/hooks/acme/website-form"
BEARER = {"Authorization": f"Bearer {KEY}"}
INITECH = {"company": "Initech"}
SECRET = "whsec_c2lnbmluZy1zZWNyZXQtb2YtdGhlLXNlbmRlcg=="


def post(client, body=INITECH, headers=BEARER, path=HOOK):
    return client.post(path, body, "application/json", headers=headers)


def test_a_delivery_gets_the_runs_id_and_status_which_the_key_can_poll(hook, client, upstream):
    answer = post(client)
    run = make.work(Run.objects.get())
    assert (answer.status_code, answer.json()) == (202, {"id": str(run.pk), "status": "queued"})
    polled = client.get(answer["Location"], headers={"X-API-Key": KEY}).json()
    assert (polled["status"], polled["output"]) == ("succeeded", run.output)
    assert [each.credential for each in upstream.calls] == ["builder-key"]


def test_a_wrong_key_and_a_missing_trigger_look_the_same(
    hook, builder, new_lead, client, signed_in
):
    set_key(builder, triggers.trigger(builder, "webhook", new_lead, slug="other"), "another-key")
    answers = [
        post(signed_in(builder), headers={}),
        post(client, headers={"X-API-Key": "another-key"}),
        post(client, path="/hooks/acme/nothing"),
    ]
    assert len({(each.status_code, each.content) for each in answers}) == 1
    assert answers[0].status_code == 401 and not Run.objects.exists()


def test_a_key_reads_no_other_run(hook, builder, new_lead, client):
    triggers.trigger(builder, "webhook", new_lead, slug="other")
    others = post(client, path="/hooks/acme/other").json()["id"]
    for run_id in (others, fire_by_hand(builder, hook, INITECH).pk):
        assert client.get(f"{HOOK}/runs/{run_id}", headers=BEARER).status_code == 404


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        (INITECH | {"PCID": "x"}, 400, "PCID"),
        (INITECH | {"_verified": {"sub": "ceo"}}, 400, "_verified"),
        ({}, 400, "company: This input is required"),
        ({"company": 7}, 400, "company"),
        ("[1]", 400, "must be a JSON object"),
        ('{"company": NaN}', 400, "not valid JSON"),
        ("[" * 100_000, 400, "not valid JSON"),
        ("x" * (MAX_BODY_BYTES + 1), 413, "larger than"),
    ],
    ids=range(8),
)
def test_anything_but_the_declared_inputs_is_refused_by_name(hook, client, body, status, said):
    answer = post(client, body)
    assert (answer.status_code, said in answer.json()["detail"]) == (status, True)
    assert not Run.objects.exists()


def test_a_form_gives_the_same_inputs_as_json(builder, account, client):
    inputs = COMPANY | {
        "seats": {"type": "integer"},
        "urgent": {"type": "boolean"},
        "trial": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "budget": {"type": "number", "default": 5},
    }
    triggers.trigger(
        builder, "webhook", workflows.workflow(builder, LEAD, inputs=inputs), slug="website-form"
    )
    wanted = {
        "company": "007 Café",
        "seats": 3,
        "urgent": True,
        "trial": False,
        "tags": ["a", "b"],
        "budget": 5,
    }
    encoded = "application/x-www-form-urlencoded"
    client.post(
        HOOK, f"_key={KEY}&company=007+Caf%C3%A9&seats=3&urgent=on&tags=a&tags=b&budget=", encoded
    )
    client.post(HOOK, wanted, headers=BEARER)
    client.post(HOOK, json.dumps(wanted), encoded, headers=BEARER)
    assert [run.input for run in Run.objects.all()] == [wanted] * 3
    with_file = client.post(
        HOOK, wanted | {"cv": SimpleUploadedFile("cv.txt", b"x")}, headers=BEARER
    )
    assert with_file.json()["fields"] == {"cv": "This webhook takes no files."}


def test_a_public_form_sends_its_visitor_on_and_shows_no_result(builder, new_lead, client):
    settings = {"hide_results": True, "redirect_to": "https://example.com/thanks"}
    triggers.trigger(builder, "webhook", new_lead, slug="website-form", settings=settings)
    browser = {"Accept": "text/html"}
    assert "This input is required" in client.post(HOOK, {"_key": KEY}, headers=browser).text
    answer = client.post(HOOK, INITECH | {"_key": KEY}, headers=browser)
    assert (answer.status_code, answer["Location"]) == (303, "https://example.com/thanks")
    run = make.work(Run.objects.get())
    assert set(client.get(f"{HOOK}/runs/{run.pk}", headers=BEARER).json()) == {"id", "status"}


def test_a_double_click_on_a_public_form_starts_one_run(hook, client, monkeypatch):
    monkeypatch.setattr("triggers.webhook.views.DOUBLE_CLICK_SECONDS", 3600)

    def runs_after(company, address="192.0.2.1"):
        form = {"company": company, "_key": form_key(hook)}
        answer = client.post(HOOK, form, headers={"Accept": "text/html"}, REMOTE_ADDR=address)
        assert answer.status_code == 303
        return Run.objects.count()

    assert [runs_after(each) for each in ("Initech", "Initech", "Globex")] == [1, 1, 2]
    assert runs_after("Initech", address="192.0.2.2") == 3
    cache.clear()
    assert runs_after("Initech") == 4


@pytest.mark.parametrize("is_form_key", [True, False], ids=["form key", "trigger's key"])
def test_a_key_in_a_form_only_submits(hook, client, is_form_key):
    once = {"Idempotency-Key": "order-1"}
    own = post(client, headers=BEARER | once).json()["id"]
    form = INITECH | {"_key": form_key(hook) if is_form_key else KEY}
    first = client.post(HOOK, form, headers=once).json()["id"]
    make.work()
    again = client.post(f"{HOOK}?wait=30", form, headers=once | {"Prefer": "wait=30"})
    assert (again.status_code, again.json()) == (202, {"id": first, "status": "succeeded"})
    assert first != own and "Location" not in again


def test_the_form_that_is_handed_out_has_a_key_that_can_do_nothing_else(
    hook, builder, teammate, client, signed_in
):
    key, page = form_key(hook), "/triggers/website-form/"
    share(builder, hook, teammate, Level.MANAGE)
    assert key in signed_in(builder).get(page).text
    assert key not in signed_in(teammate).get(page).text
    run_id = client.post(HOOK, INITECH | {"_key": key}).json()["id"]
    for headers in ({"X-API-Key": key}, {"Authorization": f"Bearer {key}"}):
        assert post(client, headers=headers).status_code == 401
        assert client.get(f"{HOOK}/runs/{run_id}", headers=headers).status_code == 401
    rotate_key(builder, hook)
    assert client.post(HOOK, INITECH | {"_key": key}).status_code == 401


@pytest.mark.parametrize("headers", [{"Content-Encoding": "gzip"}, {}], ids=["labelled", "not"])
def test_a_compressed_body_is_refused_with_its_cause(hook, client, headers):
    answer = post(client, gzip.compress(json.dumps(INITECH).encode()), BEARER | headers)
    assert (answer.status_code, "compressed with gzip" in answer.json()["detail"]) == (415, True)


def test_a_key_is_rate_limited_and_strangers_cannot_use_its_allowance_up(hook, client, settings):
    settings.PINKFISH_RATE_LIMIT = "1/h"
    answers = [post(client, headers=each) for each in ({}, {}, BEARER, BEARER)]
    assert [each.status_code for each in answers] == [401, 401, 202, 429]
    assert int(answers[-1]["Retry-After"]) > 0


def signed_as(sender, body, age=0, secret=SECRET):
    at = int(time.time()) - age
    if sender == "stripe":
        signature = hmac.new(secret.encode(), f"{at}.{body}".encode(), "sha256").hexdigest()
        return {"Stripe-Signature": f"t={at},v1={'0' * 64},v1={signature},v0=1"}
    signature = Webhook(secret).sign("msg_1", datetime.fromtimestamp(at, UTC), body)
    parts = {"id": "msg_1", "timestamp": str(at), "signature": signature}
    return {f"{sender}-{name}": value for name, value in parts.items()}


@pytest.mark.parametrize("sender", ["webhook", "svix", "stripe"])
def test_with_a_signing_secret_only_fresh_signed_deliveries_run_and_each_once(
    builder, new_lead, client, sender
):
    triggers.trigger(
        builder, "webhook", new_lead, slug="website-form", secrets={"signing_secret": SECRET}
    )
    body = json.dumps({"id": "evt_1", "livemode": True, **INITECH})
    for sent, headers in [
        (body, BEARER),
        (body, {"Stripe-Signature": "t=ü,v1"}),
        (body + " ", signed_as(sender, body)),
        (body, signed_as(sender, body, age=3600)),
        (body, signed_as(sender, body, secret="whsec_YS1ndWVzcw==")),
    ]:
        assert post(client, sent, headers).status_code == 401
    first = post(client, body, signed_as(sender, body, age=60))
    unsigned = dict.fromkeys(["Idempotency-Key", "webhook-id", "svix-id"], "another")
    retry = post(client, body, unsigned | signed_as(sender, body))
    run = Run.objects.get()
    assert (first.json()["id"], retry.json()["id"], run.input) == (*[str(run.pk)] * 2, INITECH)


def test_an_agent_gets_a_signed_event_whole(builder, client):
    secrets = {"signing_secret": SECRET}
    triggers.trigger(builder, "webhook", make.agent(builder), slug="website-form", secrets=secrets)
    body = json.dumps({"id": "evt_1", "type": "invoice.paid"})
    post(client, body, signed_as("stripe", body))
    assert Run.objects.get().input["message"] == body


def test_a_key_neither_decides_an_approval_nor_gets_its_link(builder, account, client):
    flow = workflows.workflow(builder, LEAD | {"approval": "public"}, inputs=COMPANY)
    triggers.trigger(builder, "webhook", flow, slug="website-form")
    address = post(client)["Location"]
    make.work()
    pause, answer = Pause.objects.get(), client.get(address, headers=BEARER)
    assert answer.json()["waiting_for"] == [{"kind": "approval", "id": str(pause.pk)}]
    assert public_link(pause).split("/")[-2] not in answer.text
    assert client.post(f"/api/approvals/{pause.pk}/approve", headers=BEARER).status_code == 401
    assert Pause.objects.get().is_pending


class TestOverHTTP:
    def test_a_delivery_sent_many_times_at_once_is_one_run_and_all_answers_name_it(
        self, site, hook, upstream
    ):
        together = threading.Barrier(6)

        def send(_):
            with httpx2.Client(headers=BEARER | {"Idempotency-Key": "1"}, timeout=60) as sender:
                together.wait()
                return sender.post(site + HOOK, json=INITECH)

        with ThreadPoolExecutor(6) as threads:
            answers = list(threads.map(send, range(6)))
        run = Run.objects.get()
        wait_for_status(run, "succeeded")
        assert {(each.status_code, each.json()["id"]) for each in answers} == {(202, str(run.pk))}
        assert [each.credential for each in upstream.calls] == ["builder-key"]

    def test_waiting_for_the_result_holds_no_thread(
        self, site, builder, account, upstream, monkeypatch
    ):
        release, waiters, looks = threading.Event(), 12, set()
        upstream.add_tool("linger", handler=lambda call: release.wait(60) and "Done")
        sync_server(account.server, account)
        flow = workflows.workflow(
            builder, {"id": "a", "tool": "crm_linger"}, output="{{ steps.a }}"
        )
        triggers.trigger(builder, "webhook", flow, slug="website-form")
        begin = deferred_responses.DeferredResponse.begin
        monkeypatch.setattr(
            deferred_responses.DeferredResponse,
            "begin",
            lambda self, message: looks.add(self) or begin(self, message),
        )
        headers = BEARER | {"Idempotency-Key": "1"}

        async def wait_together():
            async with httpx2.AsyncClient(headers=headers, timeout=90) as sender:
                return await asyncio.gather(
                    *(sender.post(f"{site}{HOOK}?wait=60") for _ in range(waiters))
                )

        early = httpx2.post(f"{site}{HOOK}?wait=1", headers=headers, timeout=60)
        assert early.status_code == 202 and early.json()["output"] is None
        before = threading.active_count()
        answers = run_on_loop(wait_together())
        try:
            wait_until(lambda: len(looks) == waiters + 1)
            wait_until(lambda: threading.active_count() < before + waiters / 2, seconds=20)
            assert not answers.done()
        finally:
            release.set()
        assert {(each.status_code, each.json()["output"]) for each in answers.result()} == {
            (200, "Done")
        }


@pytest.mark.parametrize(
    ("charset", "body", "reason"),
    [("hex", "company=Acme", "charset"), ("utf-8", "company=+", "This input is required.")],
)
def test_a_form_that_is_unreadable_or_left_empty_starts_no_run(hook, client, charset, body, reason):
    answer = client.generic(
        "POST",
        "/hooks/acme/website-form",
        body,
        f"application/x-www-form-urlencoded; charset={charset}",
        headers={"X-API-Key": KEY},
    )
    assert (answer.status_code, reason in answer.json()["detail"]) == (400, True)
