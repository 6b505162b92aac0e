"""The main job, with nothing stood in for. `make test-model` runs it."""

import time

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from accounts.audit import OPERATOR
from connections import client
from connections.models import Server
from connections.servers import add_server
from core.event_loop import wait_for
from runs.models import Run
from tests.support import make, real_model
from tests.support.waiting import wait_until
from tools.servers.sync import sync_server

# One core of a shared machine reads a few dozen tokens a second.
REPLY_SECONDS = 400
pytestmark = pytest.mark.timeout(2 * REPLY_SECONDS)


@pytest.fixture
def handbook(tmp_path):
    real_model.make_handbook(tmp_path / "handbook")
    return tmp_path / "handbook"


@pytest.fixture
def agent(site, builder, handbook, granite):
    """Which of its tools ask is left to the servers' own hints."""
    owned = {"organization": builder.organization, "owner": builder, "auth": "none"}
    servers = [
        Server(slug="git", name="Git", command=real_model.git_server(handbook), **owned),
        Server(slug="files", name="Files", command=real_model.files_server(handbook), **owned),
    ]
    for server in servers:
        add_server(OPERATOR, server)
        assert sync_server(server, None), server.sync_error
    yield make.agent(
        builder,
        *servers,
        name="Handbook",
        only=["git_status", "git_create_branch", "read_text_file", "write_file"],
        instructions='You look after a git repository. Its repo_path is ".".',
    )
    wait_for(client.close_all())


def test_the_model_uses_real_tools_waits_for_an_approval_and_answers_from_results(
    open_page, builder, agent, handbook
):
    def start_chat(message):
        earlier = list(Run.objects.values_list("pk", flat=True))
        page = open_page(builder, reverse("chat:new", args=[agent.slug]))
        box = page.get_by_role("textbox", name="Message", exact=True)
        box.fill(message)
        box.press("Enter")
        return page, wait_until(Run.objects.exclude(pk__in=earlier).first)

    page, run = start_chat('Read the file at the path "./office.txt". What is the door code?')
    assert wait_for_calls(run, "succeeded") == {"files_read_text_file": "succeeded"}
    expect(page.locator(".prose").last).to_contain_text("7351")

    real_model.git(handbook, "switch", "--quiet", "winter-prices")
    page, run = start_chat("Run git status, and tell me only the name of the current branch.")
    assert wait_for_calls(run, "succeeded") == {"git_git_status": "succeeded"}
    expect(page.locator(".prose").last).to_contain_text("winter")

    page, run = start_chat("Create a git branch named spring.")
    assert wait_for_calls(run, "succeeded") == {"git_git_create_branch": "succeeded"}
    assert "spring" in real_model.git(handbook, "branch")

    page, run = start_chat('Overwrite the file at the path "./todo.txt" with "All done".')
    assert wait_for_calls(run, "waiting") == {"files_write_file": "waiting"}
    expect(page.locator(".pause")).to_contain_text("All done")
    assert "lanterns" in (handbook / "todo.txt").read_text()
    page.get_by_role("button", name="Approve", exact=True).click()
    wait_until(lambda: "All done" in (handbook / "todo.txt").read_text())
    assert wait_for_calls(run, "succeeded") == {"files_write_file": "succeeded"}
    expect(page.locator(".prose").last).to_contain_text("todo.txt")


def wait_for_calls(run, status):
    """The status of each tool's last call, once the run has ended or waits."""

    def has_stopped():
        time.sleep(0.5)  # the model needs the processor
        run.refresh_from_db()
        return run.is_finished or run.status == Run.Status.WAITING

    wait_until(has_stopped, REPLY_SECONDS)
    calls = run.calls().order_by("created_at")
    print(*calls.values("name", "arguments", "summary"), run.output, sep="\n")
    assert run.status == status, run.error
    return dict(calls.values_list("name", "status"))
