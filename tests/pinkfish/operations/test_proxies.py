"""Pinkfish behind the manual's nginx configuration, on PostgreSQL through PgBouncer."""

import ssl
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import httpx2
import psycopg
import pytest
from asgiref.sync import async_to_sync

from pinkfish.operations.web import MAX_REQUEST_BYTES
from tests.support import make, manual, triggers
from tests.support.certificates import certificate_for_localhost
from tests.support.install import Install, sales_secrets, sales_workspace
from tests.support.kinds import configured, postmark_post
from tests.support.model_server import call, say
from tests.support.resources import resource
from tests.support.services import Postgres, nginx, pgbouncer
from tests.support.waiting import wait_until
from triggers.callers.run_responses import MAX_WAIT_SECONDS
from triggers.email.addresses import address_of

pytestmark = [pytest.mark.peers, pytest.mark.timeout(600)]

BUILDER = "builder@example.com"
[SERVER_BLOCK] = [each.text for each in manual.examples() if each.language == "nginx"]


def test_uploads_mail_sockets_and_long_waits_pass_the_manuals_nginx(
    site, builder, model, signed_in, settings, tmp_path
):
    certificate = certificate_for_localhost(tmp_path / "certificate.pem")
    trust = ssl.create_default_context(cafile=certificate)
    block = SERVER_BLOCK.replace("http://127.0.0.1:8000", site)
    for example in ("/etc/ssl/agents.crt", "/etc/ssl/agents.key"):
        block = block.replace(example, str(certificate))
    assert f"client_max_body_size {MAX_REQUEST_BYTES // 10**6}m;" in block
    assert "proxy_read_timeout 300s;" in block and MAX_WAIT_SECONDS < 300
    agent, store = make.agent(builder), resource(builder, "filestore", "Reports")
    triggers.trigger(builder, "agent_api", agent, slug="app")
    settings.PINKFISH_INBOUND_DOMAIN, settings.PINKFISH_INBOUND_SECRET = "in.test", "in:secret"
    inbox = configured(builder, "email", agent)
    cookies = {"sessionid": signed_in(builder).cookies["sessionid"].value, "csrftoken": "c" * 32}

    # A second stands for nginx's own minute, which the block must override.
    with nginx(block, tmp_path, defaults="proxy_read_timeout 1s;") as url:
        settings.PINKFISH_URL = url
        settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
        headers = {"Origin": url, "X-CSRFToken": "c" * 32}
        with httpx2.Client(base_url=url, verify=trust, trust_env=False, timeout=60) as client:
            model.script(say("a slow reply", pace=0.7), say("Read."))
            key, body = {"X-API-Key": triggers.KEY}, {"message": "Hi"}
            waited = client.post("/hooks/acme/app/messages?wait=60", json=body, headers=key)
            assert waited.json()["output"] == "a slow reply"

            mail = postmark_post(address_of(inbox), TextBody="word " * 400_000)
            posted = client.post("/inbound-mail/postmark", json=mail, auth=("in", "secret"))
            assert posted.status_code == 200 and inbox.firings.get().run

            client.cookies.update(cookies)
            files = {"files": ("large.bin", bytes(30_000_000))}
            client.post(f"/resources/{store.slug}/upload/", files=files, headers=headers)
            assert store.files.get().size == 30_000_000

        async def first_message():
            async with (
                aiohttp.ClientSession(cookies=cookies) as session,
                session.ws_connect(f"{url}/ws/approvals/", origin=url, ssl=trust) as socket,
            ):
                return await socket.receive()

        with ThreadPoolExecutor() as thread:
            message = thread.submit(async_to_sync(first_message)).result()
        assert message.type == aiohttp.WSMsgType.TEXT


def test_through_pgbouncer_processes_migrate_in_turn_and_a_run_works(
    tmp_path, upstream, model_server
):
    with Postgres(durable=False) as postgres, pgbouncer(postgres) as url:
        with Install(tmp_path, DATABASE_URL=url, **sales_secrets(model_server)) as install:
            web = install.serve()
            install.apply(sales_workspace(upstream, model_server))
            model_server.script(call("crm_create_lead", {"company": "Globex"}), say("Done."))
            token = install.token(BUILDER, "api")
            run = web.ready().request("POST", "/api/agents/sales/runs", token, {"message": "Hi"})[1]
            path = f"/api/runs/{run['id']}"
            wait_until(lambda: web.request("GET", path, token)[1]["output"] == "Done.")
            assert "pooler" in install.command("backup", tmp_path / "b.zip", check=False).stderr
        with psycopg.connect(postgres.url) as direct:
            assert not direct.execute("SELECT * FROM pg_locks WHERE locktype = 'advisory'").rowcount
