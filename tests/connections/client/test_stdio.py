import os
import socket
import subprocess
import sys

import pytest

from connections import client
from connections.client import Endpoint, UpstreamError, stdio
from core.event_loop import wait_for

# An old, untidy server: it prints a banner, logs its key, and exits on an unknown method.
SERVER = """
import json, os, subprocess, sys
print("Starting up", flush=True)
print("key is", os.environ["API_KEY"], file=sys.stderr, flush=True)
for line in sys.stdin:
    message = json.loads(line)
    if "id" not in message:
        continue
    params = message["params"]
    result = {"protocolVersion": "2024-11-05", "capabilities": {}}
    if message["method"] != "initialize":
        if params["name"] == "crash":
            sys.exit("out of cheese")
        if params["name"] == "spawn":
            stay = "import socket, time; s = socket.create_connection(%r); time.sleep(60)"
            subprocess.Popen([sys.executable, "-c", stay % (tuple(params["arguments"]["at"]),)])
        result = {"structuredContent": {"pid": os.getpid(), "env": dict(os.environ)}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


@pytest.fixture(autouse=True)
def close_sessions(monkeypatch):
    monkeypatch.setattr(stdio, "EXIT_SECONDS", 0.2)
    yield
    wait_for(client.close_all())


def local(key="one"):
    command = (sys.executable, "-c", SERVER)
    return Endpoint(key, "Local", command=command, env={"API_KEY": "marked-secret"})


def call(endpoint, tool="inspect", **arguments):
    return wait_for(client.call_tool(endpoint, tool, arguments))["structuredContent"]


def test_a_command_gets_its_key_and_none_of_pinkfishs_own_variables(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://private")
    env = call(local())["env"]
    assert (env["API_KEY"], env["PATH"]) == ("marked-secret", os.environ["PATH"])
    assert "DATABASE_URL" not in env


def test_each_key_has_one_process():
    assert call(local())["pid"] == call(local())["pid"] != call(local("two"))["pid"]


def test_a_crash_is_logged_without_the_key_and_the_next_call_starts_afresh(caplog, capfd):
    before = call(local())["pid"]
    with pytest.raises(UpstreamError, match="Local stopped before it answered") as failure:
        call(local(), "crash")
    assert failure.value.maybe_ran
    assert "out of cheese" in caplog.text
    assert "marked-secret" not in caplog.text + capfd.readouterr().err
    assert call(local())["pid"] != before


def test_a_missing_command_is_a_plain_error(tmp_path):
    with pytest.raises(UpstreamError, match=r"Local could not be started\. No such file"):
        call(Endpoint("one", "Local", command=(str(tmp_path / "missing"),)))


def test_closing_a_session_ends_the_servers_children_too():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        call(local(), "spawn", at=listener.getsockname())
        with listener.accept()[0] as child:
            wait_for(client.close_session("one"))
            child.settimeout(20)
            assert child.recv(1) == b""


def test_no_server_outlives_pinkfish():
    script = f"""
import sys
from connections import client
from core.event_loop import wait_for
local = client.Endpoint("one", "Local", command={local().command!r}, env={{"API_KEY": "key"}})
wait_for(client.call_tool(local, "spawn", {{"at": ["127.0.0.1", int(sys.argv[1])]}}))
sys.stdin.read()
"""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        arguments = [sys.executable, "-c", script, str(listener.getsockname()[1])]
        with subprocess.Popen(arguments, stdin=subprocess.PIPE):
            child, _ = listener.accept()
        with child:
            child.settimeout(20)
            assert child.recv(1) == b""
