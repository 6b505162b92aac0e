"""The client against the protocol's reference server, which is written in TypeScript."""

import pytest

from connections import client
from connections.client.exchange import Listener
from core.event_loop import wait_for
from tests.support import node
from tests.support.ports import free_port

pytestmark = pytest.mark.peers


@pytest.fixture(params=["stdio", "streamableHttp", "sse"])
def everything(request):
    command = node.server_everything(request.param)
    if request.param == "stdio":
        yield client.Endpoint("everything", "Everything", command=command)
    else:
        with node.listening(command) as origin:
            path = "/sse" if request.param == "sse" else "/mcp"
            yield client.Endpoint("everything", "Everything", origin + path)
    wait_for(client.close_all())


def test_its_tools_are_listed_and_called(everything):
    def call(tool, **arguments):
        return wait_for(client.call_tool(everything, tool, arguments))

    assert {"echo", "get-sum"} <= {tool["name"] for tool in wait_for(client.list_tools(everything))}
    assert call("echo", message="héllo")["content"] == [{"type": "text", "text": "Echo: héllo"}]
    assert "image" in [block["type"] for block in call("get-tiny-image")["content"]]
    assert "temperature" in call("get-structured-content", location="Chicago")["structuredContent"]
    assert call("get-sum", a="one")["isError"] is True


def test_its_progress_and_questions_reach_the_listener(everything):
    heard = []

    async def accept(questions):
        return {key: {"action": "accept", "content": {"name": "Ada"}} for key in questions}

    def call(tool, **arguments):
        listener = Listener(heard.append, accept, ["form"])
        return wait_for(client.call_tool(everything, tool, arguments, listener=listener))

    call("trigger-long-running-operation", duration=0.1, steps=2)
    assert heard[0] == {"progress": 1, "total": 2}
    assert "Ada" in str(call("trigger-elicitation-request")["content"])


def test_a_call_after_its_restart_opens_a_new_session():
    port = free_port()
    for _ in range(2):
        with node.listening(node.server_everything("streamableHttp"), port) as origin:
            everything = client.Endpoint("everything", "Everything", f"{origin}/mcp")
            result = wait_for(client.call_tool(everything, "echo", {"message": "again"}))
            assert result["content"][0]["text"] == "Echo: again"
    wait_for(client.close_all())
