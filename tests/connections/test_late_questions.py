import sys

import pytest

from connections import client
from connections.client.exchange import MODES, Listener
from core.event_loop import wait_for

# It never ends the call "slow". During any other it asks a question, and returns the answer.
SERVER = """
import json, sys

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

for got in map(json.loads, sys.stdin):
    method = got.get("method")
    if method == "initialize":
        send(id=got["id"], result={"protocolVersion": "2025-06-18", "capabilities": {}})
    elif method == "tools/call":
        if got["params"]["name"] != "slow":
            call = got["id"]
            form = {"message": "Go on?", "requestedSchema": {"properties": {}}}
            send(id=f"q{call}", method="elicitation/create", params=form)
    elif "result" in got:
        send(id=call, result={"content": [{"type": "text", "text": got["result"]["action"]}]})
    elif "id" in got:
        send(id=got["id"], error={"code": -32601, "message": "Method not found"})
"""


def test_a_question_that_may_be_of_an_abandoned_call_is_put_to_nobody_else():
    endpoint = client.Endpoint(key="shared", name="Shared", command=(sys.executable, "-c", SERVER))

    async def accept(questions):
        return {key: {"action": "accept"} for key in questions}

    def call(person, name, seconds=30):
        listener = Listener(ask=accept, modes=MODES, person=person)
        made = client.call_tool(endpoint, name, {}, timeout=seconds, listener=listener)
        return wait_for(made)["content"][0]["text"]

    try:
        assert call("second", "ask") == "accept"
        with pytest.raises(client.UpstreamError):
            call("first", "slow", 0.1)
        assert (call("second", "ask"), call("first", "ask")) == ("decline", "accept")
    finally:
        wait_for(client.close_session(endpoint.key))
