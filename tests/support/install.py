"""A whole Pinkfish install in processes of its own, as an operator runs it."""

import json
import os
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import yaml

from tests.support.ports import free_port
from tests.support.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, str(ROOT / "manage.py")]
NOT_INHERITED = re.compile(r"PINKFISH_|DJANGO_|DATABASE_URL|REDIS_URL|EMAIL_URL")


class Process:
    def __init__(self, command, environment, log, port=None):
        self.command, self.environment, self.log, self.port = command, environment, log, port
        self.url = f"http://127.0.0.1:{port}"
        self.start()

    def start(self):
        self.skip = self.log.stat().st_size if self.log.exists() else 0
        with self.log.open("ab") as log:
            self.child = subprocess.Popen(
                self.command, env=self.environment, cwd=ROOT, stdout=log, stderr=log
            )

    @property
    def output(self):
        """What it has printed since it last started."""
        return self.log.read_bytes()[self.skip :].decode()

    def is_ready(self):
        assert self.child.poll() is None, self.output
        return "Pinkfish is at" in self.output or "has started" in self.output

    def ready(self):
        wait_until(self.is_ready, 120)
        return self

    def stop(self):
        self.child.send_signal(signal.SIGTERM)
        return self.child.wait(60)

    def kill(self):
        self.child.kill()
        self.child.wait()

    def request(self, method, path, token=None, body=None, headers=None):
        """The status, and the body: parsed if it is JSON."""
        headers = {"Content-Type": "application/json", **(headers or {})}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            response = urllib.request.urlopen(request, timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            text = response.read().decode()
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.loads(text) if is_json else text


class Install:
    def __init__(self, folder, **environment):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        inherited = {k: v for k, v in os.environ.items() if not NOT_INHERITED.match(k)}
        own = {
            "PINKFISH_DATA_DIR": str(self.folder / "data"),
            "PINKFISH_OUTBOUND_ALLOW": "127.0.0.1",
            "PINKFISH_FETCH_ALLOW": "127.0.0.1",
            "PINKFISH_RETRIEVAL_MODEL": "off",
            "PINKFISH_APPROVAL_WAIT_SECONDS": "0",
        }
        self.environment = inherited | own | environment
        self.program = COMMAND  # another release's, before an upgrade
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()

    def command(self, *arguments, check=True):
        command = [*self.program, *map(str, arguments)]
        done = subprocess.run(
            command, env=self.environment, cwd=ROOT, capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stderr
        return done

    def apply(self, workspace):
        (self.folder / "workspace.yaml").write_text(yaml.safe_dump(workspace))
        return self.command("apply", self.folder / "workspace.yaml")

    def token(self, email, scope):
        return self.command("token", email, "--scope", scope).stdout.strip()

    def start(self, *arguments, port=None):
        log = self.folder / f"{arguments[0]}-{len(self.processes)}.log"
        self.processes.append(Process([*self.program, *arguments], self.environment, log, port))
        return self.processes[-1]

    def serve(self, *options):
        port = free_port()
        return self.start("serve", "--port", str(port), *options, port=port)


def sales_workspace(upstream, model_server, approvals=None):
    """The agent `sales` on `upstream`, for builder@example.com. It needs `sales_secrets`."""
    owner = "builder@example.com"
    model = {"provider": "openai-compatible", "model": "stand-in", "base_url": model_server.url}
    return {
        "organization": {"slug": "acme"},
        "members": [{"email": owner, "role": "admin"}],
        "models": [{"slug": "default", "api_key_env": "MODEL_KEY", **model}],
        "servers": [
            {"slug": "crm", "url": upstream.url, "auth": "api_key", "approvals": approvals}
        ],
        "connections": [{"slug": "own", "server": "crm", "owner": owner, "api_key_env": "CRM_KEY"}],
        "agents": [{"slug": "sales", "owner": owner, "tools": {"crm": {}}}],
    }


def sales_secrets(model_server):
    return {"MODEL_KEY": model_server.key, "CRM_KEY": "builder-key"}
