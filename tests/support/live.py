"""Fixtures for the real server and worker inside the test process, and for Chromium."""

import os
import queue
import shutil
import threading

import pytest

from core.background import app
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def lose_task_messages(request, monkeypatch):
    """Without `worker`, nothing runs behind a test's back: it calls `make.work` itself."""
    if "worker" not in request.fixturenames:
        monkeypatch.setattr(app, "send_task", lambda *args, **options: None)


@pytest.fixture(scope="session")
def running_worker(django_db_setup):
    from pinkfish.operations.workers import start_worker

    return start_worker()


@pytest.fixture
def worker(running_worker, transactional_db):
    """The real Celery worker. The clock does not run: a test calls the sweep that it needs."""
    from celery.worker import state

    from runs.engine import run_queue
    from runs.lifecycle import cancel_run
    from runs.models import Run

    yield
    for run in Run.objects.unfinished():
        cancel_run(run)
    wait_until(lambda: not state.reserved_requests and run_queue.is_idle)


@pytest.fixture(scope="session")
def running_site(django_db_setup):
    from pinkfish.operations.web import WebServer

    ports = queue.Queue()
    server = WebServer("127.0.0.1", 0, ports.put, signal_handlers=False)
    threading.Thread(target=server.run, name="daphne", daemon=True).start()
    return f"http://127.0.0.1:{ports.get(timeout=30)}"


@pytest.fixture
def site(running_site, worker, settings):
    """The address of Pinkfish under daphne, on the test's database."""
    settings.PINKFISH_URL = running_site
    return running_site


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "Install Chromium, or name its path in CHROMIUM."
    # Playwright keeps an event loop in this thread, which Django takes for async code.
    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser, site, signed_in):
    """`open_page(member, path, **context options)`; None is a visitor who is not signed in.

    A script error or a breach of the Content-Security-Policy fails the test.
    """
    contexts, faults = [], []

    def note(message):
        # htmx logs the last two for a request that a newer one replaces.
        harmless = ("Failed to load resource", "htmx:afterRequest", "htmx:sendAbort")
        if message.type == "error" and not message.text.startswith(harmless):
            faults.append(message.text)

    def open_as(member, path="/", **options):
        options = {"viewport": {"width": 1440, "height": 900}} | options
        context = browser.new_context(base_url=site, **options)
        contexts.append(context)
        if member:
            session = signed_in(member).cookies["sessionid"].value
            context.add_cookies([{"name": "sessionid", "value": session, "url": site}])
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.goto(path)
        return page

    yield open_as
    for context in contexts:
        context.close()
    assert faults == []
