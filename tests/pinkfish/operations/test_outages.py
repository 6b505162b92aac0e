"""A full disk, Redis away, and what is on the disk before an answer."""

import os
import socket
from contextlib import contextmanager
from pathlib import Path

import pytest
from django.db import OperationalError, connection
from django.test import Client

from accounts.tokens import issue_token
from core import outages
from runs.models import Run
from tests.support import make, triggers
from tests.support.kinds import configured, letter, send_mail
from tests.support.model_server import call, say
from tools.calls import call_path
from tools.models import Artifact
from triggers.email.addresses import address_of
from triggers.email.smtp_listener import Listener

KEY = {"Authorization": f"Bearer {triggers.KEY}"}


@pytest.fixture(autouse=True)
def no_earlier_failure(monkeypatch):
    monkeypatch.setattr(outages, "_last_disk_failure", ("", 0.0))


@pytest.fixture
def caller():
    return Client(raise_request_exception=False)


@pytest.fixture
def agent(builder):
    return make.agent(builder)


@pytest.fixture
def post(builder, agent, caller):
    """Starts a run through the API, or else through a trigger."""
    triggers.trigger(builder, "agent_api", agent, slug="app")
    token = {"Authorization": f"Bearer {issue_token(builder, builder, 'Tests', 'api')[1]}"}

    def start(by_api, message="Hi"):
        path = f"/api/agents/{agent.slug}/runs" if by_api else "/hooks/acme/app/messages"
        body, headers = {"message": message}, token if by_api else KEY
        return caller.post(path, body, "application/json", headers=headers)

    return start


def assert_unavailable(response, cause):
    assert (response.status_code, response["Retry-After"]) == (503, "10")
    assert cause in response.text


@contextmanager
def full_database():
    """The database itself reports it, as for a quota, where there seems to be room."""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("VACUUM")
            fill, free = "PRAGMA max_page_count=1", "PRAGMA max_page_count=1000000000"
        else:
            fill = """CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN RAISE disk_full; END';
                CREATE TRIGGER fill BEFORE INSERT ON runs_run EXECUTE FUNCTION fill()"""
            free = "DROP FUNCTION fill CASCADE"
        cursor.execute(fill)
        try:
            yield
        finally:
            cursor.execute(free)


@pytest.mark.django_db(transaction=True)
def test_a_full_database_is_a_503_that_says_so_and_fails_the_health_check(post, caller):
    with full_database():
        for by_api in (True, False):
            assert_unavailable(post(by_api, "x" * 40_000), "The disk is full.")
    assert_unavailable(caller.get("/healthz"), "The disk is full.")
    assert not Run.objects.exists()


def test_with_redis_away_requests_and_the_health_check_say_so(post, caller, settings):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        location = f"redis://127.0.0.1:{closed.getsockname()[1]}"
        backend = "django.core.cache.backends.redis.RedisCache"
        settings.CACHES = {"default": {"BACKEND": backend, "LOCATION": location}}
        sign_in = {"login": "builder@example.com", "password": "wrong"}
        page = caller.post("/accounts/login/", sign_in, headers={"Accept": "text/html"})
        for response in (post(True), post(False), page, caller.get("/healthz")):
            assert_unavailable(response, "Redis is away.")


def test_the_last_room_on_the_disk_is_kept_for_work_in_progress(post, caller, monkeypatch):
    with monkeypatch.context() as patch:
        nearly_full = outages.shutil.disk_usage(".")._replace(total=10**10, free=10**7)
        patch.setattr(outages.shutil, "disk_usage", lambda _: nearly_full)
        for response in (post(True), post(False), caller.get("/healthz")):
            assert_unavailable(response, "The disk is full.")
    assert (post(True).status_code, caller.get("/healthz").status_code) == (202, 200)


@pytest.mark.django_db(transaction=True)
def test_a_run_and_its_files_are_flushed_before_a_202_or_a_250(
    post, builder, agent, monkeypatch, settings
):
    flushed, flush = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: flushed.append(os.fstat(file)) or flush(file))

    def was_flushed(path):
        now = Path(path).stat()
        return any(os.path.samestat(e, now) and e.st_mtime_ns == now.st_mtime_ns for e in flushed)

    def database_is_flushed():
        # PostgreSQL flushes each commit itself.
        log = f"{connection.settings_dict['NAME']}-wal"
        return connection.vendor != "sqlite" or was_flushed(log)

    for by_api in (True, False):
        flushed.clear()
        assert post(by_api).status_code == 202 and database_is_flushed()
    settings.PINKFISH_INBOUND_DOMAIN = "in.example.com"
    inbox, message = configured(builder, "email", agent), letter()
    message.add_attachment(b"scan", "image", "png", filename="scan.png")
    listener = Listener("127.0.0.1", 0)
    flushed.clear()
    assert send_mail(listener, address_of(inbox), message) == 250 and database_is_flushed()
    listener.close()
    assert was_flushed(Artifact.objects.get().file.path)


def test_a_write_that_is_answered_while_the_disk_is_full_keeps_its_result(
    builder, crm, upstream, model, monkeypatch
):
    failures = [OperationalError(outages.DISK_FULL)] * 2

    def fail_once_answered(execute, sql, *rest):
        if upstream.calls and failures and sql.startswith('UPDATE "tools_toolcall"'):
            raise failures.pop()
        return execute(sql, *rest)

    monkeypatch.setattr(call_path, "STORE_AGAIN_SECONDS", 0)
    make.connection(builder, crm)
    model.script(call("crm_create_lead", {"company": "Globex"}), say("Done."))
    with connection.execute_wrapper(fail_once_answered):
        run = make.chat(builder, make.agent(builder, crm))
    assert (run.output, run.calls().get().status) == ("Done.", "succeeded")
    assert not failures and len(upstream.calls) == 1
