"""What a release stored opens, whole, in today's code, and what waited then can be finished."""

import contextlib
import json
import re

import pytest
import yaml

from tests.support.install import COMMAND, Install, sales_secrets, sales_workspace
from tests.support.model_server import call, say
from tests.support.releases import RELEASES, program_of
from tests.support.services import Postgres, Redis
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.peers, pytest.mark.timeout(600)]

BUILDER = "builder@example.com"
HOOK_KEY = "a-webhook-key-of-the-release-0123456789"
SCRIPT = """
who = crm_whoami()
who + ": " + crm_delete_contact(id="from-script")
"""
# What the model does for each message, turn by turn. Then it repeats its last result.
TURNS = {
    "chat": [
        call("artifacts_write_artifact", {"name": "notes.txt", "content": "Größe 42"}),
        call("agent-memory_remember", {"key": "region", "text": "West coast"}),
        call("crm_delete_contact", {"id": "from-chat"}),
        call("artifacts_read_artifact", {"artifact": "notes.txt"}),
    ],
    "script": [call("code-execution_execute", {"code": SCRIPT})],
    "question": [call("chat_ask", {"question": "Which region?", "options": ["East", "West"]})],
    "recall": [call("agent-memory_recall", {"query": "region"})],
    "unmarked": [call("crm_unmarked", {})],
    "allowed": [call("crm_allowed", {})],
    "queued": [call("crm_whoami", {})],
}
ADD_DOCUMENT = """
from pinkfish.accounts.models import Member
from tools.resources.files import save_file
from tools.resources.models import Resource
text = b"# Refunds\\n\\nA refund takes nine days."
save_file(Member.objects.get(), Resource.objects.get(slug="handbook"), "refunds.md", text)
"""


def model(request):
    turns = TURNS[request.user_messages[-1]]
    done = len(request.tool_results)
    return turns[done] if done < len(turns) else say(request.tool_results[-1])


def workspace(upstream, model_server):
    approvals = {"allowed": "none", "echo": "required"}
    content = sales_workspace(upstream, model_server, approvals)
    content["agents"][0]["tools"]["agent-memory"] = {}
    content["models"][0]["monthly_token_budget"] = 5_000_000
    kinds = {"prices": "datastore", "shelf": "filestore", "handbook": "knowledge_base"}
    steps = [
        {"id": "who", "tool": "crm_whoami"},
        {"id": "gone", "tool": "crm_delete_contact", "arguments": {"id": "{{ inputs.id }}"}},
    ]
    tidy = {"inputs": {"id": {"type": "string"}}, "steps": steps, "output": "{{ steps }}"}
    hook = {"kind": "webhook", "creator": BUILDER, "workflow": "tidy", "key_env": "HOOK_KEY"}
    skill = {"description": "How to qualify a lead", "instructions": "Ask for the budget."}
    return content | {
        "resources": [{"slug": slug, "kind": k, "owner": BUILDER} for slug, k in kinds.items()],
        "workflows": [{"slug": "tidy", "owner": BUILDER, **tidy}],
        "triggers": [{"slug": "hook", "accept_unsafe": ["id"], **hook}],
        "skills": [{"slug": "qualify", "owner": BUILDER, "agents": ["sales"], **skill}],
    }


class Site:
    """An install's processes, used as a script would use them, with tokens made once."""

    def __init__(self, install):
        self.install = install
        scopes = ("api", "approve", "gateway")
        self.tokens = {scope: install.token(BUILDER, scope) for scope in scopes}

    def start(self):
        self.web = self.install.serve().ready()
        is_scaled_out = "REDIS_URL" in self.install.environment
        jobs = ["worker", "beat"] if is_scaled_out else []
        self.background = [self.install.start(job) for job in jobs]
        for process in self.background:
            process.ready()

    def api(self, path, body=None, scope="api"):
        method = "GET" if body is None else "POST"
        status, answer = self.web.request(method, f"/api/{path}", self.tokens[scope], body)
        assert status in (200, 202), answer
        return answer

    def send(self, message):
        return self.api("agents/sales/runs", {"message": message})

    def hook(self, contact):
        status, run = self.web.request("POST", "/hooks/acme/hook", HOOK_KEY, {"id": contact})
        assert status == 202, run
        return run

    def tool(self, endpoint, tool, /, **arguments):
        params = {"name": tool, "arguments": arguments}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        accept = {"Accept": "application/json"}
        _, answer = self.web.request("POST", f"/{endpoint}", self.tokens["gateway"], body, accept)
        return answer["result"]["content"][0]["text"]

    def reaching(self, status, run):
        def read():
            now = self.api(f"runs/{run['id']}")
            return now["status"] not in ("queued", "running") and now

        reached = wait_until(read)
        assert reached["status"] == status, reached
        return reached

    def approved(self, run):
        """The output of a waiting run, once its call has been approved."""
        [pause] = self.reaching("waiting", run)["waiting_for"]
        self.api(f"approvals/{pause['id']}/approve", {}, "approve")
        return self.reaching("succeeded", run)["output"]

    def contents(self):
        answers = {
            "records": self.tool("datastore", "datastore_filter", resource="prices"),
            "file": self.tool("filestore", "filestore_read_file", resource="shelf", name="a.md"),
            "artifact": self.tool("gateway", "gateway_read_artifact", artifact="b.txt"),
            "passage": self.tool(
                "knowledge-base", "knowledge-base_search", resource="handbook", query="refund"
            ),
        }
        return {name: json.loads(text.replace(self.web.url, "")) for name, text in answers.items()}

    def export(self):
        return yaml.safe_load(self.install.command("export", "acme").stdout)


def missing_from(new, old, path=""):
    """The places where `new` lacks or has changed something of `old`. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [p for key in old for p in missing_from(new.get(key), old[key], f"{path}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [p for pair in zip(new, old, strict=True) for p in missing_from(*pair, path)]
    return [] if new == old else [f"{path}: {old!r} became {new!r}"]


@pytest.fixture(params=["sqlite", "postgresql"])
def services(request):
    with contextlib.ExitStack() as stack:
        if request.param == "sqlite":
            yield {}
        else:
            postgres = stack.enter_context(Postgres(durable=False))
            yield {"DATABASE_URL": postgres.url, "REDIS_URL": stack.enter_context(Redis()).url}


@pytest.mark.parametrize("release", RELEASES)
def test_what_a_release_stored_opens_whole_and_what_waited_finishes(
    release, services, tmp_path, upstream, model_server
):
    upstream.add_tool("unmarked", annotations=None)
    upstream.add_tool("allowed", annotations={"destructiveHint": True})
    model_server.respond_with(model)
    secrets = {"HOOK_KEY": HOOK_KEY, **sales_secrets(model_server)}
    with Install(tmp_path, **services, **secrets) as install:
        install.program = program_of(release)
        install.apply(workspace(upstream, model_server))
        install.command("shell", "--command", ADD_DOCUMENT)
        site = Site(install)
        site.start()

        site.tool("datastore", "put", resource="prices", key="007", record={"price": 12.5})
        site.tool("filestore", "write_file", resource="shelf", name="a.md", content="Shelved")
        site.tool("gateway", "gateway_write_artifact", name="b.txt", content="Kept")
        wait_until(lambda: "nine days" in str(site.contents()["passage"]))
        contents = site.contents()
        assert re.search("12.5.*Shelved.*Kept", json.dumps(contents))
        site.reaching("succeeded", site.send("unmarked"))
        chat, script, question = (
            site.reaching("waiting", site.send(each)) for each in ("chat", "script", "question")
        )
        workflow = site.reaching("waiting", site.hook("from-workflow"))
        by_gateway = json.loads(site.tool("crm", "crm_echo", text="From the gateway"))
        runs, exported = site.api("runs")["results"], site.export()

        # On Redis, this leaves a message of the old release in the queue.
        assert all(process.stop() == 0 for process in site.background)
        queued = site.send("queued")
        if not site.background:
            site.reaching("succeeded", queued)
        assert site.web.stop() == 0
        upstream.calls.clear()

        install.program = COMMAND
        site.start()

        assert site.reaching("succeeded", queued)["output"] == "builder"
        assert missing_from([site.api(f"runs/{run['id']}") for run in runs], runs) == []
        assert missing_from(site.export(), exported) == []
        assert site.api(f"runs/{chat['id']}")["cost_usd"] is None
        assert site.api(f"runs/{workflow['id']}")["cost_usd"] == 0
        assert missing_from(site.contents(), contents) == []
        asked = site.web.request("POST", "/api/coworker/runs", site.tokens["api"], {"message": "A"})
        assert (asked[0], "older than Coworker" in asked[1]["detail"]) == (403, True)
        upstream.calls.clear()

        assert "Größe 42" in site.approved(chat)
        assert "builder: Deleted contact from-script" in site.approved(script)
        assert site.approved(workflow) == {
            "who": "builder",
            "gone": "Deleted contact from-workflow",
        }
        site.api(f"questions/{question['waiting_for'][0]['id']}/answer", {"answer": "West"})
        assert "West" in site.reaching("succeeded", question)["output"]
        site.api(f"approvals/{by_gateway['approvalId']}/approve", {}, "approve")
        assert site.tool("crm", "crm_echo", text="From the gateway") == "From the gateway"
        assert [(each.tool, each.account) for each in upstream.calls] == [
            *[("delete_contact", "builder")] * 3,
            ("echo", "builder"),
        ]

        assert "West coast" in site.reaching("succeeded", site.send("recall"))["output"]
        assert site.approved(site.hook("new"))["gone"] == "Deleted contact new"
        # A setting that a person chose stays. One that nobody chose is worked out again.
        site.reaching("succeeded", site.send("allowed"))
        site.reaching("waiting", site.send("unmarked"))


@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_demo_keeps_its_passwords_and_its_crm(release, tmp_path):
    with Install(tmp_path) as install:
        install.program = program_of(release)
        old = install.serve("--demo").ready()
        passwords = (tmp_path / "data/demo/passwords.json").read_text()
        token = install.token("builder@demo.example", "gateway")
        params = {"name": "crm_list_deals", "arguments": {}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        accept = {"Accept": "application/json"}
        deals = old.request("POST", "/crm", token, body, accept)[1]["result"]
        assert deals["structuredContent"]["deals"]
        assert old.stop() == 0

        install.program = COMMAND
        new = install.serve("--demo").ready()
        assert new.request("POST", "/crm", token, body, accept)[1]["result"] == deals
        assert (tmp_path / "data/demo-passwords.json").read_text() == passwords
