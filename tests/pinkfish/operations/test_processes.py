"""Pinkfish as an operator runs it: commands and servers in processes of their own."""

import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from pinkfish.operations.web import MAX_REQUEST_BYTES
from tests.support.install import Install, sales_secrets, sales_workspace
from tests.support.model_server import Hold, call, say
from tests.support.services import Postgres, Redis
from tests.support.triggers import KEY
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.peers, pytest.mark.timeout(600)]

BUILDER = "builder@example.com"


def begin(web, token, message="Hello"):
    status, run = web.request("POST", "/api/agents/sales/runs", token, {"message": message})
    assert status == 202, run
    return run


def reaching(status, web, token, run):
    def read():
        now = web.request("GET", f"/api/runs/{run['id']}", token)[1]
        return now["status"] not in ("queued", "running") and now

    reached = wait_until(read)
    assert reached["status"] == status, reached
    return reached


def approve(web, token, run):
    return web.request("POST", f"/api/approvals/{run['waiting_for'][0]['id']}/approve", token, {})[
        0
    ]


def test_one_process_hands_over_on_sigterm_and_its_backup_finishes_a_waiting_write(
    tmp_path, upstream, model_server
):
    quick = {"PINKFISH_LEASE_SECONDS": "6", **sales_secrets(model_server)}
    with Install(tmp_path / "old", **quick) as old, Install(tmp_path / "new") as new:
        web = old.serve().ready()
        assert web.request("GET", "/healthz")[0] == 200
        assert "already running" in old.command("serve", "--port", "0", check=False).stderr
        link = wait_until(lambda: re.search(r"/setup/\S+", web.output))[0]
        assert web.request("GET", link)[0] == 200
        with socket.create_connection(("127.0.0.1", web.port)) as flood:
            flood.sendall(
                b"POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (MAX_REQUEST_BYTES + 1)
            )
            assert flood.recv(12) == b"HTTP/1.1 413"

        old.apply(sales_workspace(upstream, model_server))
        api, decider = old.token(BUILDER, "api"), old.token(BUILDER, "approve")
        streaming = Hold()
        model_server.script(say("Cut off", hold=streaming), call("crm_hold", {}))
        talking = begin(web, api)
        streaming.wait()
        writing = begin(web, api)
        upstream.wait_until_held()
        web.child.send_signal(signal.SIGTERM)
        assert streaming.abandoned.wait(30)
        assert web.child.poll() is None
        upstream.release()
        assert web.child.wait(60) == 0

        model_server.respond_with(lambda request: say((request.tool_results or ["Again."])[0]))
        web.start()
        assert reaching("succeeded", web.ready(), api, talking)["output"] == "Again."
        assert "unknown" not in reaching("succeeded", web, api, writing)["output"]
        assert [(each.tool, each.cancelled) for each in upstream.calls] == [("hold", False)]

        model_server.reset()
        model_server.script(
            call("crm_big", {"size": 50_000}), call("crm_delete_contact", {"id": "1"})
        )
        waiting = reaching("waiting", web, api, begin(web, api))
        old.command("backup", tmp_path / "backup.zip")
        assert web.stop() == 0
        assert "carry a warning: 1" in new.command("restore", tmp_path / "backup.zip").stdout
        assert "has data" in new.command("restore", tmp_path / "backup.zip", check=False).stderr

        model_server.script(say("Deleted."))
        restored = new.serve().ready()
        assert approve(restored, decider, waiting) == 200
        assert reaching("succeeded", restored, api, waiting)["output"] == "Deleted."
        assert [each.tool for each in upstream.calls] == ["hold", "big", "delete_contact"]
        files = [path for path in (new.folder / "data/files").rglob("*") if path.is_file()]
        assert [path.stat().st_size for path in files] == [50_000]


def test_calls_made_just_after_a_start_or_just_before_sigterm_get_their_answers(
    tmp_path, upstream, model_server
):
    def hold(number):
        params = {"name": "crm_hold", "arguments": {"number": number}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return web.request("POST", "/crm", gateway, message)[1]["result"]["content"][0]["text"]

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", web.port)) == 0

    model_server.respond_with(
        lambda request: say(request.tool_results[0]) if request.tool_results else call("crm_whoami")
    )
    flow = {"slug": "slow", "owner": BUILDER, "steps": [{"id": "a", "tool": "crm_hold"}]}
    hook = {"slug": "form", "kind": "webhook", "creator": BUILDER, "workflow": "slow"}
    more = {"workflows": [flow], "triggers": [hook | {"key_env": "FORM_KEY"}]}
    secrets = {"FORM_KEY": KEY, **sales_secrets(model_server)}
    with Install(tmp_path, **secrets) as site, ThreadPoolExecutor(6) as pool:
        site.apply(sales_workspace(upstream, model_server) | more)
        api, gateway = site.token(BUILDER, "api"), site.token(BUILDER, "gateway")
        web = site.serve().ready()
        run = begin(web, api)
        writes = pool.map(hold, range(5))
        assert reaching("succeeded", web, api, run)["output"] == "builder"
        waiter = pool.submit(web.request, "POST", "/hooks/acme/form?wait=60", KEY, {})
        upstream.wait_until_held(6)
        with socket.create_connection(("127.0.0.1", web.port)):  # an idle one holds nothing up
            web.child.send_signal(signal.SIGTERM)
            wait_until(lambda: not is_listening())
            assert waiter.result(15)[0] == 202
            upstream.release()
            assert list(writes) == ["released"] * 5
            assert web.child.wait(15) == 0


def test_two_web_processes_and_two_workers_make_an_approved_write_once(
    tmp_path, upstream, model_server
):
    with Postgres(durable=False) as postgres, Redis() as redis:
        shared = {
            "REDIS_URL": redis.url,
            "PINKFISH_LEASE_SECONDS": "6",
            **sales_secrets(model_server),
        }
        with Install(tmp_path / "site", DATABASE_URL=postgres.url, **shared) as site:
            first, second = site.serve(), site.serve()
            workers = [site.start("worker"), site.start("worker")]
            site.apply(sales_workspace(upstream, model_server))
            for process in (first, second, *workers):
                process.ready()
            site.start("beat").ready()
            api, decider = site.token(BUILDER, "api"), site.token(BUILDER, "approve")
            model_server.script(call("crm_delete_contact", {"id": "1"}), say("Deleted."))

            run = reaching("waiting", second, api, begin(first, api))
            [asker] = wait_until(lambda: [each for each in workers if run["id"] in each.output])
            asker.kill()
            redis.flush()
            assert [approve(web, decider, run) for web in (second, first)] == [200, 409]
            assert reaching("succeeded", first, api, run)["output"] == "Deleted."
            assert [each.tool for each in upstream.calls] == ["delete_contact"]

            site.command("backup", tmp_path / "backup.zip")
            copy = Install(tmp_path / "copy", DATABASE_URL=postgres.create_database("copy"))
            copy.command("restore", tmp_path / "backup.zip")
            assert "slug: sales" in copy.command("export", "acme").stdout


def test_the_deployment_check_is_clean_behind_https(tmp_path):
    install = Install(tmp_path, PINKFISH_URL="https://agents.example.com")
    assert "no issues" in install.command("check", "--deploy", "--fail-level", "WARNING").stdout
