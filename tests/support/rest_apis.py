"""REST APIs for tests: one whose answers a test writes, and Gitea."""

import contextlib
import json
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web

from connections.models import Server
from connections.rest.description import read_description
from connections.rest.importing import Operations
from connections.servers import add_server
from tests.support.loopback import serving
from tests.support.manual import ROOT
from tests.support.ports import accepts, free_port
from tests.support.waiting import wait_until
from tools.servers.sync import store_tools


@contextlib.contextmanager
def recording():
    """A server that keeps its `requests`, and gives its queued `answers` or else `{}`."""
    api = SimpleNamespace(requests=[], answers=[])

    async def answer(request):
        body = await request.read()
        api.requests.append(
            SimpleNamespace(to=request.raw_path, headers=request.headers, body=body)
        )
        given = api.answers.pop(0) if api.answers else web.json_response({})
        return given(request) if callable(given) else given

    with serving(answer) as api.url:
        yield api


def described(paths, **rest):
    return {"openapi": "3.0.3", "paths": paths, **rest}


def api_server(owner, document=None, **fields):
    """The server `shop`, whose tools do not ask. They are those of `document`, if there is one."""
    fields = {"name": "Shop", "openapi": "uploaded", "new_tool_approval": "never"} | fields
    made = Server(organization=owner.organization, owner=owner, **fields)
    add_server(owner, made, for_everyone=True)
    if document:
        read = read_description(json.dumps(document), "", made.url, made.api_key_name)
        store_tools(made, Operations(read))
    return made


@contextlib.contextmanager
def gitea(user, password):
    """Yields the origin of a new Gitea that has this one account."""
    program = shutil.which("gitea") or shutil.which(ROOT / ".tools/gitea/bin/gitea")
    if not program:
        pytest.fail("These tests need Gitea, on PATH or in .tools/gitea/bin. See .ci/install.")
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="pinkfish-gitea-") as folder:
        Path(folder, "app.ini").write_text(
            f"[server]\nHTTP_ADDR=127.0.0.1\nHTTP_PORT={port}\nROOT_URL=http://127.0.0.1:{port}/\n"
            "DISABLE_SSH=true\nOFFLINE_MODE=true\n[cron.update_checker]\nENABLED=false\n"
            "[database]\nDB_TYPE=sqlite3\nSQLITE_JOURNAL_MODE=MEMORY\n"
            "[security]\nINSTALL_LOCK=true\n[log]\nLEVEL=Error\n"
        )
        # Gitea does not run as root, and another user may not see into the project's folder.
        owner = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        if owner:
            program = shutil.copy(program, folder)
            for path in (folder, Path(folder, "app.ini")):
                os.chown(path, owner, -1)
        command = [program, "--work-path", folder, "--config", f"{folder}/app.ini"]
        environment = {"HOME": folder, "PATH": os.defpath, "USER": "gitea"}
        options = {"user": owner, "cwd": folder, "env": environment}
        account = ["--username", user, "--password", password, "--email", f"{user}@example.com"]
        with subprocess.Popen([*command, "web"], **options) as process:
            try:
                wait_until(lambda: process.poll() is not None or accepts(port), 90)
                create = ["admin", "user", "create", "--must-change-password=false", *account]
                subprocess.run([*command, *create], check=True, **options)
                yield f"http://127.0.0.1:{port}"
            finally:
                process.kill()
