"""The links and examples of README.md and docs/.

A fenced block is run by a test that is `about` it, or by the test of `every` block like it. One
that no test takes fails until it is in NOT_RUN.
"""

import io
import json
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
from collections import defaultdict
from urllib.parse import unquote, urlsplit

import openpyxl
import pytest
import yaml
from aiohttp import web
from django.core.management import call_command
from django.test import RequestFactory

from accounts import change_impact
from accounts.models import AuditEntry, Member
from accounts.share_dialog import views
from agents.models import Agent
from approvals.models import Pause
from approvals.pauses import approve
from core.web.uploads import File
from core.yaml_files import read_document
from pinkfish.workspace.document import Workspace
from runs.models import Run
from tests.support import make, manual, triggers, workflows
from tests.support.calls import call_tool
from tests.support.gateway import Caller, data
from tests.support.install import sales_secrets, sales_workspace
from tests.support.loopback import serving
from tests.support.model_server import call, say
from tests.support.resources import resource
from tests.support.upstream import READ_ONLY, taking
from tests.support.waiting import wait_for_status
from tools.embedded.provider import services
from tools.models import Artifact
from tools.resources.datastore.records import put_records
from tools.resources.models import Resource
from tools.skills.bundles import read_skill_md
from triggers.kinds import KINDS, lends_accounts
from triggers.models import Trigger
from workflows.models import Workflow

# By how the block begins.
NOT_RUN = {
    "make run": "It installs from the network, and runs these tests.",
    "pip install .": "It installs from the network. .ci/check-wheel installs and serves the wheel.",
    "python3 -m venv": "The same.",
    "python -m benchmarks.": "A benchmark takes minutes, and needs outside data or packages.",
    "make real-model": "The same.",
    "FUZZ_EXAMPLES=": "It is a longer run of a test in this suite.",
    "servers:\n  - slug: files": "Applying it would download and start a package from npm.",
    "server {": "tests/pinkfish/operations/test_proxies.py runs it, since it needs nginx.",
    "allowed here?": "It is a diagram.",
}
EXAMPLES = manual.examples()
OWNER = "builder@example.com"
DEALS = [{"company": "Initech", "amount_usd": 5000}, {"company": "Globex", "amount_usd": 200}]

TO_RUN = [each for each in EXAMPLES if not each.text.startswith(tuple(NOT_RUN))]
taken = set()


def containing(page, words):
    found = [each for each in EXAMPLES if each.page == page and words in each.text]
    assert len(found) == 1, f"{len(found)} examples in {page} have {words!r}."
    return found[0]


def about(page, words):
    """Gives a test the one example on `page` that has these words."""
    taken.add(found := containing(page, words))
    return pytest.mark.parametrize("example", [found], ids=str)


def every(language, pattern=""):
    """Gives a test each example in this language that has the pattern."""
    found = [e for e in TO_RUN if e.language == language and re.search(pattern, e.text, re.M)]
    taken.update(found)
    assert found, "A test without examples would be skipped."
    return pytest.mark.parametrize("example", found, ids=str)


def execute(example, **names):
    exec(compile(example.text, str(example), "exec"), names)
    return names


def command(*arguments):
    call_command(*map(str, arguments), stdout=(out := io.StringIO()), stderr=io.StringIO())
    return out.getvalue()


def pinkfish(line):
    return command(*shlex.split(line, comments=True)[1:]).strip()


@pytest.fixture
def apply(db, upstream, model_server, monkeypatch, tmp_path):
    """Applies examples, over a workspace with what they refer to. Only addresses are replaced."""
    deals = {"annotations": READ_ONLY, "handler": lambda _: {"deals": DEALS}}
    upstream.add_tool("list_deals", schema=taking(stage="string"), **deals)

    def apply_examples(*examples, approvals=None):
        workspace = sales_workspace(upstream, model_server, approvals)
        workspace["connections"][0]["slug"] = "crm-service"
        workspace["teams"] = [{"slug": "sales-team"}]
        lead = {"inputs": triggers.COMPANY, "steps": [triggers.LEAD]}
        workspace["workflows"] = [{"slug": "new-lead", "owner": OWNER, **lead}]
        for example in examples:
            for section, written in read_document(example.text.encode()).content.items():
                if section in ("servers", "connections", "triggers"):
                    both = workspace.get(section, []) + written
                    written = list({each["slug"]: each for each in both}.values())
                workspace[section] = written
            for name in re.findall(r"_env: (\w+)", example.text):
                monkeypatch.setenv(name, triggers.KEY)
        for server in workspace["servers"]:
            assert "command" not in server
            server["url"] = upstream.url
        for name, value in sales_secrets(model_server).items():
            monkeypatch.setenv(name, value)
        (path := tmp_path / "workspace.yaml").write_text(yaml.safe_dump(workspace))
        command("apply", path)
        return path

    return apply_examples


@pytest.mark.parametrize(
    "page", [*manual.PAGES, manual.ROOT / "CHANGELOG.md"], ids=lambda page: page.name
)
def test_each_relative_link_and_anchor_resolves(page):
    def resolves(link):
        target = page.parent / unquote(link.path) if link.path else page
        return target.exists() and (not link.fragment or link.fragment in manual.anchors(target))

    links = [urlsplit(each) for each in manual.links(page)]
    assert [each.geturl() for each in links if not (each.scheme or resolves(each))] == []


def test_the_readme_links_to_every_page():
    readme, *pages = manual.PAGES
    linked = {manual.ROOT / urlsplit(each).path for each in manual.links(readme)}
    assert set(pages) - linked == set()


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_each_path_and_dotted_name_exists(page):
    folders = "|".join([*manual.PACKAGES, "benchmarks", "docs", "templates", "tests", r"\.ci"])
    spans = set(manual.code_spans(page)) - {"tools/call", "tools/list", "tools.jsonl"}
    paths = [each for each in spans if re.fullmatch(rf"({folders})/[\w./-]*", each)]
    assert [each for each in paths if not (manual.ROOT / each).exists()] == []
    for span in spans:
        if name := re.match(rf"({'|'.join(manual.PACKAGES)})(\.\w+)+", span):
            pkgutil.resolve_name(name[0])


@pytest.mark.parametrize("page", ["architecture.md", "contributors/extending.md"])
def test_each_name_that_contributors_are_told_of_is_in_the_source(page):
    files = (each for name in manual.PACKAGES for each in (manual.ROOT / name).rglob("*"))
    source = " ".join(each.read_text() for each in files if each.suffix in (".py", ".js"))
    spans = " ".join(manual.code_spans(manual.ROOT / "docs" / page))
    names = re.findall(r"[A-Za-z_]\w*", re.sub(r"\S*(/|\.py|\.js)\S*", "", spans))
    not_names = {"Report", "MAX_", "lint"}
    assert set(names) - set(re.findall(r"\w+", source)) - not_names == set()


# Workspace files and workflows


@every("yaml", f"\\A({'|'.join(Workspace.model_fields)}):")
def test_a_workspace_example_is_applied_and_its_export_changes_nothing(example, apply):
    path = apply(example)
    assert not Trigger.objects.exclude(state="on")
    entries = AuditEntry.objects.count()
    command("apply", path)
    path.write_text(exported := command("export", "acme"))
    command("apply", path)
    assert AuditEntry.objects.count() == entries
    for slug in re.findall(r"slug: ([\w-]+)", example.text):
        assert f"slug: {slug}\n" in exported


def test_each_example_of_an_unattended_trigger_has_a_page_a_form_and_a_test_fire(apply, signed_in):
    apply(containing("schedules-and-events.md", "morning-report"))
    assert "timezone: Europe/Berlin" in command("export", "acme")
    for trigger in Trigger.objects.order_by("slug"):
        client, path = signed_in(trigger.creator), f"/triggers/{trigger.slug}/"
        assert [client.get(path + each).status_code for each in ("", "settings/")] == [200, 200]
        form = client.get(path + "fire/").context["form"]
        client.post(path + "fire/", {field.name: field.value() or "Typed" for field in form})
    schedule, github, mail, poll = (run.input for run in Run.objects.order_by("created_at"))
    assert schedule["message"] == "Summarize the pipeline."
    assert "Subject: A test" in mail["message"]
    assert (github, poll) == ({"company": "A test"}, {"company": "Typed"})


def test_of_the_a2a_examples_only_the_first_lends_the_owners_accounts(apply):
    apply(containing("a2a.md", "slug: partners"), containing("a2a.md", "end_user_connections"))
    channels = {
        each.slug: (lends_accounts(each), len(each.picks)) for each in Trigger.objects.all()
    }
    assert channels == {"partners": (True, 1), "customers": (False, 0)}


def run_workflow(owner, workflow, inputs):
    """To its end, approving what it asks."""
    run = workflows.run(owner, workflow, inputs)
    while pause := Pause.objects.filter(status=Pause.Status.PENDING).first():
        approve(owner, pause)
        make.work(run)
    assert run.status == "succeeded", run.error
    return run


@about("workflows.md", "for_each")
def test_the_first_workflow_filters_asks_and_adds_up(example, apply, upstream):
    apply()
    owner, definition = Member.objects.get(), read_document(example.text.encode()).content
    made = workflows.workflow(owner, *definition.pop("steps"), name="Deals", **definition)
    assert run_workflow(owner, made, {"stage": "proposal"}).output == {"total": 5200, "leads": 1}
    assert upstream.calls[-1].arguments == {"company": "Initech"}
    assert Pause.objects.count() == 1


@about("workflows.md", "on_error")
def test_the_workflow_with_an_error_branch_waits_after_its_lead(example, apply, upstream):
    apply()
    owner, definition = Member.objects.get(), read_document(example.text.encode()).content
    made = workflows.workflow(owner, *definition.pop("steps"), name="Follow up", **definition)
    waiting = workflows.run(owner, made, {"company": "Initech"})
    assert [each.tool for each in upstream.calls] == ["create_lead"]
    assert workflows.let_pass(waiting, days=2).status == "succeeded"
    assert [each.tool for each in upstream.calls] == ["create_lead", "list_deals"]


@about("files.md", "receipts")
def test_the_workflow_with_file_inputs_gives_typed_fields(example, apply, model_server):
    apply(containing("files.md", "slug: invoice-reader"))
    owner, definition = Member.objects.get(), read_document(example.text.encode()).content
    made = workflows.workflow(owner, *definition.pop("steps"), name="Invoices", **definition)
    model_server.script(say('{"total": 12}'))
    run = workflows.run(owner, made, files=[File("a.txt", b"Total: 12", field="invoice")])
    assert run.output == {"name": "a.txt", "total": 12}, run.error


def test_the_workflow_in_a_workspace_file_runs(apply, upstream):
    apply(containing("workflows.md", "slug: new-lead"))
    run_workflow(Member.objects.get(), Workflow.objects.get(), {"company": "Initech"})
    assert [each.arguments for each in upstream.calls] == [{"company": "Initech"}]


@about("skills.md", "pinkfish-tools")
def test_the_skill_file_is_read(example):
    skill = read_skill_md(example.text.encode())
    assert skill["instructions"] == "Ask for the budget first."
    assert skill["tools"] == ["crm_create_lead", "web-search"]
    assert skill["contexts"] == ["agent-execution"]


# Commands


@pytest.mark.peers
@every("sh", r"^curl ")
def test_a_curl_command_is_answered(example, site, apply, model_server):
    apply(containing("triggers.md", "website-form"), containing("a2a.md", "slug: partners"))
    model_server.script(say("Two deals."))
    script = example.text.replace("http://127.0.0.1:8000", site)
    script = re.sub(r"\$\((pinkfish .+)\)", lambda found: pinkfish(found[1]), script)
    assert all(url.startswith(site) for url in re.findall(r"https?://\S+", script))
    environment = {
        "PATH": os.environ["PATH"],
        "PINKFISH_TOKEN": pinkfish(f"pinkfish token {OWNER}"),
        "FORM_KEY": triggers.KEY,
        "PARTNER_KEY": triggers.KEY,
    }
    done = subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, check=True)
    answer = json.loads(done.stdout)
    assert not (answer.get("error") or answer.get("detail")), answer
    if "tools/call" in script:
        assert not answer["result"].get("isError"), answer
    else:
        wait_for_status(Run.objects.get(), "succeeded")


@every("sh", r"\A(pinkfish .*\n)+\Z")
def test_a_pinkfish_command_does_its_work(example, builder, settings, tmp_path):
    # Rotating keys must not touch those of the other tests.
    shutil.copy(settings.PINKFISH_DATA_DIR / "keys.json", tmp_path)
    settings.PINKFISH_DATA_DIR = tmp_path
    for line in example.text.splitlines():
        assert pinkfish(line)


# JSON, against what the product takes or gives


@every("json")
def test_a_json_example_is_an_object(example):
    assert isinstance(json.loads(example.text), dict)


@about("api.md", "waiting_for")
def test_a_waiting_run_has_the_fields_shown(example, apply, model_server, client):
    apply(approvals={"whoami": "required"})
    model_server.script(call("crm_whoami", {}))
    run = make.chat(Member.objects.get(), Agent.objects.get(), surface="api")
    headers = {"Authorization": f"Bearer {pinkfish(f'pinkfish token {OWNER} --scope api')}"}
    given = client.get(f"/api/runs/{run.pk}", headers=headers).content.decode()
    ids = re.compile(r"[0-9a-f-]{36}")
    assert json.loads(ids.sub("", given)) == json.loads(ids.sub("", example.text))


@about("discovery.md", "serverName")
def test_discovery_answers_with_the_fields_shown(example, apply):
    apply()
    request = {"request": "list deals"}
    given = use(Member.objects.get(), "capabilities_discover", request)
    shown = json.loads(example.text)
    assert given["tools"][0]["name"] == shown["tools"][0]["name"]
    assert fields_of_first(given) == fields_of_first(shown)


def fields_of_first(lists):
    return {name: [set(first) for first in found[:1]] for name, found in lists.items()}


@about("gateway.md", "approvalUrl")
def test_a_waiting_gateway_call_has_the_fields_shown(example, site, apply):
    apply(approvals={"whoami": "required"})
    given = data(Caller(site, Member.objects.get()).invoke("crm", "crm_whoami"))
    shown = json.loads(example.text)
    assert (set(given), given["status"]) == (set(shown), shown["status"])


@about("resources.md", "order_by")
def test_the_filter_finds_and_orders_records(example, builder):
    prices = {"dear": {"price": 30}, "cheap": {"price": 9}, "fair": {"price": 10}}
    put_records(builder, resource(builder, "datastore", "Prices"), prices)
    found = use(builder, "datastore_filter", json.loads(example.text))
    assert [each["price"] for each in found["records"]] == [10, 30]


def use(member, tool, arguments):
    return call_tool(make.context(member), tool, arguments, "1").result.value


# Python


@about("embedded-tools.md", "call_tool")
def test_the_script_searches_and_writes_a_workbook(example, builder, settings):
    async def searxng(request):
        return web.json_response({"results": [{"title": "News", "url": "https://news.example"}]})

    with serving(searxng) as settings.PINKFISH_SEARXNG_URL:
        answer = use(builder, "code-execution_execute", {"code": example.text})
    assert answer["logs"] == ["1 pages"]
    assert Artifact.objects.get().name == "news.xlsx"


@about("data-analysis.md", "call_tool")
def test_the_script_sums_money_and_writes_a_workbook(example, builder):
    use(builder, "code-execution_execute", {"code": example.text})
    sheet = openpyxl.load_workbook(Artifact.objects.get().file).active
    assert list(sheet.values) == [("region", "sales"), ("North", 1200.3)]


@about("extending.md", "Service(")
def test_the_added_service_is_called(example, builder, monkeypatch):
    monkeypatch.setitem(services(), "dice", execute(example)["service"])
    assert use(builder, "dice_roll", {"sides": 2})["value"] in (1, 2)


@about("extending.md", "class Pager")
def test_the_added_kind_starts_one_run_for_each_alert(example, builder, monkeypatch):
    monkeypatch.setitem(KINDS, "pager", None)
    alert = execute(example)["alert"]
    pager = triggers.trigger(builder, "pager", make.agent(builder))
    event, headers = {"id": "7", "text": "The disk is full."}, {"X-API-Key": triggers.KEY}
    for _ in range(2):
        request = RequestFactory().post("/", event, "application/json", headers=headers)
        assert alert(request, organization="acme", slug=pager.slug).status_code == 202
    assert Run.objects.get().input["message"] == "The disk is full."


@about("extending.md", "tab_view")
def test_the_added_tab_is_rendered(example, builder, settings, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/tab.html").write_text("{{ notes }}")
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [tmp_path]}]
    request = RequestFactory().get("/")
    request.user, request.member, request.htmx = builder.user, builder, True
    agent = make.agent(builder, description="For the sales team")
    assert execute(example)["tab"](request, agent.slug).content == b"For the sales team"


@about("extending.md", "register_access_source")
def test_the_added_access_source_tells_who_would_lose_access(
    example, builder, teammate, monkeypatch
):
    monkeypatch.setattr(change_impact, "ACCESS_SOURCES", [])
    monkeypatch.setattr(views, "PANELS", defaultdict(list))
    execute(example, Report=Resource)
    report = resource(builder, "filestore", "Q3", run=[teammate])
    [loss] = change_impact.impact_of_unsharing(builder, report, teammate)
    assert (loss.name, loss.people) == ("Q3", (teammate,))
    assert views.PANELS[Resource][0].context(builder, report) == {"name": "Q3"}


@about("extending.md", "load_timelines")
def test_the_timeline_of_a_run_is_read(example, builder, model):
    model.script(say("Two deals."))
    timeline = execute(example, run=make.chat(builder, make.agent(builder)))["timeline"]
    assert timeline.items[-1].text == "Two deals."


@about("testing.md", "model.script")
def test_the_example_of_a_test_passes(example, builder, crm, model):
    execute(example)["test_an_agent_calls_as_whoever_chats"](builder, crm, model)


@every("python", r"^assert ")
def test_a_snippet_that_checks_itself_passes(example):
    execute(example)


def test_every_example_is_run_or_has_a_reason_not_to_be():
    assert [str(each) for each in TO_RUN if each not in taken] == []
    assert [each for each in NOT_RUN if not any(e.text.startswith(each) for e in EXAMPLES)] == []
