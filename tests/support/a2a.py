"""Calling an A2A channel: with the official client over HTTP, or as bare JSON-RPC."""

import asyncio
import uuid
from contextlib import aclosing
from urllib.parse import urlsplit

import httpx2
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, create_client
from django.db import connections
from django.test import Client
from google.protobuf.json_format import MessageToDict, ParseDict

from core.event_loop import run_on_loop
from tests.support import make, triggers

PATH = "/a2a/acme/partners"


def channel(owner, agent, provider=None, end_users=False, slug="partners", **options):
    settings = {"end_user_connections": end_users}
    return triggers.trigger(
        owner, "a2a", agent, slug=slug, settings=settings, identity_provider=provider, **options
    )


def message(*parts, **fields):
    parts = [{"text": each} if isinstance(each, str) else each for each in parts]
    return {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": parts} | fields


def state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_").lower()


def asked(task):
    """The data part of a waiting task's status."""
    return task["status"]["message"]["parts"][1]["data"]


def connect_path(task):
    return urlsplit(asked(task)["connect_url"]).path


def _credentials(token):
    return {"X-API-Key": triggers.KEY} | ({"Authorization": f"Bearer {token}"} if token else {})


class Bare:
    """Through Django's test client, doing the worker's job between requests."""

    def __init__(self, token=None, path=PATH):
        self.headers, self.path = _credentials(token), path

    def post(self, body, **headers):
        return Client().post(self.path, body, "application/json", headers=self.headers | headers)

    def call(self, method, **params):
        return self.post({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).json()

    def send(self, *parts, **fields):
        """The task, once it has ended or waits."""
        return self.get(
            self.call("SendMessage", message=message(*parts, **fields))["result"]["task"]
        )

    def refusal(self, *parts, **fields):
        return self.call("SendMessage", message=message(*parts, **fields))["error"]

    def get(self, task):
        make.work()
        return self.call("GetTask", id=task["id"])["result"]


class Official:
    """The SDK's client, found by the card. Results are the protocol's 1.0 JSON."""

    def __init__(self, site, token=None, version="1.0", streaming=False):
        self.address, self.headers = site + PATH, _credentials(token)
        self.version, self.streaming = version, streaming

    def send(self, *parts, **fields):
        return self.stream(*parts, **fields)[0]["task"]

    def stream(self, *parts, on_event=None, **fields):
        request = ParseDict({"message": message(*parts, **fields)}, types.SendMessageRequest())
        return self._use(lambda client: _all(client.send_message(request), on_event))

    def subscribe(self, task, on_event=None):
        request = types.SubscribeToTaskRequest(id=task["id"])
        return self._use(lambda client: _all(client.subscribe(request), on_event))

    def get(self, task):
        request = types.GetTaskRequest(id=task["id"])
        return MessageToDict(self._use(lambda client: client.get_task(request)))

    def list(self, **params):
        request = ParseDict(params, types.ListTasksRequest())
        return MessageToDict(self._use(lambda client: client.list_tasks(request)))

    def cancel(self, task):
        request = types.CancelTaskRequest(id=task["id"])
        return MessageToDict(self._use(lambda client: client.cancel_task(request)))

    def _use(self, work):
        async def with_client():
            async with httpx2.AsyncClient(
                headers=self.headers, timeout=90, trust_env=False
            ) as http:
                card = await A2ACardResolver(http, self.address).get_agent_card()
                [chosen] = [
                    e for e in card.supported_interfaces if e.protocol_version == self.version
                ]
                only = types.AgentCard()
                only.CopyFrom(card)
                del only.supported_interfaces[:]
                only.supported_interfaces.append(chosen)
                config = ClientConfig(streaming=self.streaming, httpx_client=http)
                return await work(await create_client(only, config))

        return run_on_loop(with_client()).result(120)


async def _all(responses, on_event):
    """`on_event` runs in a thread, so that it may use the database."""
    events = []
    async with aclosing(responses):
        async for response in responses:
            events.append(MessageToDict(response))
            if on_event:
                await asyncio.to_thread(_closing_connections, on_event, events[-1])
    return events


def _closing_connections(on_event, event):
    try:
        on_event(event)
    finally:
        connections.close_all()
