"""Short ways to set a scene, through the product's own actions."""

import uuid

from celery.worker import state as worker_state
from django.utils import timezone

from accounts.models import Level
from accounts.sharing import share
from agents.conversations import send_message, start_conversation
from agents.models import Agent, LanguageModel
from agents.versions import create_draft, publish_draft
from connections.actions import store_api_key
from connections.models import Connection, Server
from connections.servers import add_server
from core.secrets import seal
from core.stages import run_blocking
from runs.engine import carry_out_run, run_queue
from runs.lifecycle import claim_run
from runs.models import Run
from runs.supervisor import RunSupervisor
from tests.support.waiting import wait_until
from tools.calls.context import CallContext
from tools.selection import Choice, Selection
from tools.servers.provider import server_key
from tools.servers.sync import store_tools


def server(owner, upstream, *, name, slug="", auth="api_key"):
    """Shared with everyone, and with the tools that `upstream` has now. It gets no request."""
    made = Server(
        organization=owner.organization,
        owner=owner,
        slug=slug,
        name=name,
        url=upstream.url,
        auth=auth,
    )
    add_server(owner, made, for_everyone=True)
    store_tools(made, upstream.listing())
    made.synced_at = timezone.now()
    made.save(update_fields=["synced_at"])
    return made


def connection(owner, server, key=None, name=None):
    """By default with the owner's own key: builder-key for builder@example.com."""
    key = key or owner.email.partition("@")[0] + "-key"
    name = name or f"{key.partition('-')[0]} account"
    made = Connection(organization=owner.organization, owner=owner, server=server, name=name)
    store_api_key(owner, made, key)
    return made


def language_model(organization, model_server):
    return LanguageModel.objects.create(
        organization=organization,
        slug="default",
        name="Stand-in",
        provider="openai-compatible",
        model="stand-in",
        base_url=model_server.url,
        sealed_api_key=seal(model_server.key),
    )


def selection(*toolsets, pin=None, only=None):
    """From servers, agents and toolset keys. `pin` and `only` apply to the servers."""
    on_server = Choice(only and frozenset(only), pin and str(pin.pk))
    return Selection(
        dict(
            (server_key(each), on_server)
            if isinstance(each, Server)
            else (getattr(each, "key", each), Choice())
            for each in toolsets
        )
    )


def agent(owner, *toolsets, name="Sales Assistant", pin=None, only=None, shared=True, **fields):
    """Published, and unless `shared` is false, runnable by the whole organization."""
    tools = selection(*toolsets, pin=pin, only=only).to_json()
    made = Agent(organization=owner.organization, owner=owner, name=name, tools=tools, **fields)
    create_draft(owner, made)
    publish_draft(owner, made)
    if shared:
        share(owner, made, owner.organization, Level.RUN)
    return made


def context(member, **fields):
    """For calling tools outside a run."""
    job = f"test.{uuid.uuid4()}"
    return CallContext(**{"member": member, "surface": "chat", "job": job, "scope": job} | fields)


def advance_run(run_id):
    """Claim the run and carry it out, with its stages in this thread."""
    if run := claim_run(run_id):
        run_blocking(carry_out_run(RunSupervisor(run)))


def work(run=None):
    """Do a worker's job in this thread until no run is queued. Returns `run`, refreshed."""
    while queued := Run.objects.claimable().order_by("created_at").first():
        advance_run(str(queued.pk))

    def is_at_rest():
        # In a test with `worker`, the real one may have claimed the run first.
        is_worker_busy = bool(worker_state.reserved_requests or not run_queue.is_idle)
        run.refresh_from_db()
        return not (is_worker_busy and run.status == Run.Status.RUNNING)

    if run:
        wait_until(is_at_rest)
    return run


def chat(member, agent, text="Hello", surface="chat"):
    """A new conversation's first run, carried on until it ends or waits."""
    return work(send_message(start_conversation(member, agent, surface), text))
