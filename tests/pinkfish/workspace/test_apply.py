import io
import sys
import textwrap

import pytest
import yaml
from django.core.management import CommandError, call_command

from accounts.members import change_member
from accounts.models import AuditEntry, Level, Member, Organization
from agents.models import Agent, Budget, LanguageModel
from connections.actions import delete_connection
from connections.models import Connection, Server
from connections.narrow_shares import accept_version, narrowly_shared_connections
from pinkfish.access_preview.connection_shares import through_agent
from tests.support import make
from tests.support.model_server import call, say
from tools.models import ServerTool
from tools.servers.sync import sync_server

pytestmark = pytest.mark.django_db

WORKSPACE = """\
organization: {slug: acme, name: Acme}
members:
  - {email: builder@example.com, role: admin}
  - {email: teammate@example.com}
teams:
  - {slug: sales-team, members: [teammate@example.com]}
models:
  - slug: default
    provider: openai-compatible
    model: stand-in
    base_url: MODEL_URL
    api_key_env: MODEL_KEY
servers:
  - slug: crm
    name: CRM
    url: CRM_URL
    auth: api_key
    approvals:
      create_lead: required
      delete_contact: public
connections:
  - slug: builder-crm
    server: crm
    owner: builder@example.com
    api_key_env: CRM_KEY
    share: {sales-team: run}
agents:
  - slug: sales
    name: Sales Assistant
    owner: builder@example.com
    model: default
    instructions: Answer questions about the pipeline.
    tools:
      crm: {pin: builder-crm, only: [whoami]}
    agents: [research]
    share: {organization: run}
  - slug: research
    owner: builder@example.com
    tools:
      agent-memory:
"""


@pytest.fixture
def apply(tmp_path, monkeypatch, upstream, model_server):
    monkeypatch.setenv("MODEL_KEY", model_server.key)
    monkeypatch.setenv("CRM_KEY", "builder-key\n")

    def run(text=WORKSPACE, *options, encoding="utf-8"):
        text = text.replace("MODEL_URL", model_server.url).replace("CRM_URL", upstream.url)
        (tmp_path / "workspace.yaml").write_bytes(text.encode(encoding))
        output = io.StringIO()
        call_command("apply", tmp_path / "workspace.yaml", *options, stdout=output, stderr=output)
        return output.getvalue()

    return run


def export():
    output = io.StringIO()
    call_command("export", "acme", stdout=output)
    return output.getvalue()


def member(name):
    return Member.objects.get(user__email=f"{name}@example.com")


def approvals():
    return dict(ServerTool.objects.exclude(approval="none").values_list("name", "approval"))


def test_an_applied_agent_runs_for_a_teammate_on_the_pinned_connection(
    apply, model_server, upstream
):
    apply()
    model_server.script(call("crm_whoami", {}), say("Done."))
    run = make.chat(member("teammate"), Agent.objects.get(slug="sales"))
    assert run.status == "succeeded"
    assert [each.credential for each in upstream.calls] == ["builder-key"]
    assert approvals() == {"create_lead": "required", "delete_contact": "public"}


def test_a_models_extra_headers_come_from_variables_and_are_never_exported(apply, monkeypatch):
    monkeypatch.setenv("SPACE", "wrkspc_secret\n")
    key = "    api_key_env: MODEL_KEY\n"
    with_header = WORKSPACE.replace(key, f"{key}    headers_env: {{x-space: SPACE}}\n")
    assert "wrkspc_secret" not in apply(with_header) + export()
    assert "Nothing to change." in apply(with_header)
    apply()
    assert LanguageModel.objects.get().settings().headers == (("x-space", "wrkspc_secret"),)
    apply(with_header.replace("{x-space: SPACE}", "{}"))
    assert LanguageModel.objects.get().headers() == {}


def test_a_models_stored_secrets_do_not_follow_it_to_another_address(apply, monkeypatch):
    monkeypatch.setenv("SPACE", "wrkspc_secret")
    key = "    api_key_env: MODEL_KEY\n"
    apply(WORKSPACE.replace(key, f"{key}    headers_env: {{x-space: SPACE}}\n"))
    moved = yaml.safe_load(export())
    [entry] = moved["models"]
    for change in ({"base_url": "https://llm.example.com/v1"}, {"provider": "openai"}):
        with pytest.raises(CommandError, match="stored key is sent only"):
            apply(yaml.safe_dump(moved | {"models": [entry | change]}))
    entry |= {"base_url": "https://llm.example.com/v1", "api_key_env": "MODEL_KEY"}
    with pytest.raises(CommandError, match="stored headers are sent only"):
        apply(yaml.safe_dump(moved))
    entry["headers_env"] = {}
    apply(yaml.safe_dump(moved))
    assert LanguageModel.objects.get().base_url == entry["base_url"]


def test_a_models_prices_are_applied_and_exported_exactly(apply):
    key = "    api_key_env: MODEL_KEY\n"
    with pytest.raises(CommandError, match="needs both input and output"):
        apply(WORKSPACE.replace(key, f"{key}    input_usd: 0.1\n"))
    apply(WORKSPACE.replace(key, f"{key}    input_usd: 0.075\n    output_usd: 10\n"))
    assert "input_usd: 0.075\n" in export() and "output_usd: 10\n" in export()
    assert "Nothing to change." in apply(export())
    assert "Nothing to change." in apply()
    other = yaml.safe_load(WORKSPACE)
    other["models"][0]["model"] = "another"
    apply(yaml.safe_dump(other))
    assert "input_usd" not in export()


def test_budgets_are_applied_and_exported_and_only_none_lifts_one(apply):
    apply()
    plain, content = export(), yaml.safe_load(export())
    hook = {"slug": "hook", "kind": "webhook", "creator": "builder@example.com"}
    content["triggers"] = [hook | {"agent": content["agents"][0]["slug"]}]
    entries = [content[each][0] for each in ("members", "teams", "agents", "triggers")]

    def apply_budgets(amount):
        for entry in entries:
            entry["monthly_budget_usd"] = amount
        apply(yaml.safe_dump(content))

    content["models"][0]["monthly_token_budget"] = 1000
    apply_budgets(12.1)
    # Last, and in the order in which a running turn locks them.
    latest = AuditEntry.objects.order_by("-id")[:5]
    ordered = Budget.objects.order_by("-pk")
    assert [each.target for each in latest] == [str(each) for each in ordered]
    assert "monthly_token_budget: 1000\n" in export() and "Nothing to change." in apply(export())
    apply(plain)
    assert export().count("monthly_budget_usd: 12.1\n") == 4
    for wrong in (-1, "$5", float("nan"), True):
        with pytest.raises(CommandError, match=r"A budget is from 0|Expected US dollars"):
            apply_budgets(wrong)
    apply_budgets("none")
    assert "monthly_budget_usd" not in export()


def test_apply_warns_of_a_model_that_a_budget_would_refuse(apply):
    content, warning = yaml.safe_load(WORKSPACE), "since its price is unknown"
    content["models"][0]["model"] = "unlisted"
    assert warning not in apply(yaml.safe_dump(content))
    content["teams"][0]["monthly_budget_usd"] = 5
    assert warning in apply(yaml.safe_dump(content))
    assert warning in apply(yaml.safe_dump({"organization": content["organization"]}))
    content["models"][0] |= {"input_usd": 0, "output_usd": 0}
    assert warning not in apply(yaml.safe_dump(content))


def test_a_files_choice_survives_an_export_and_a_change_of_hint(apply, upstream):
    apply(WORKSPACE.replace("create_lead: required", "create_lead: none"))
    apply(export())
    for name in ("create_lead", "echo"):
        upstream.add_tool(name, annotations={"destructiveHint": True})
    assert sync_server(Server.objects.get())
    assert approvals() == {"echo": "required", "delete_contact": "public"}


def test_a_second_run_changes_nothing(apply):
    apply()
    before = (
        AuditEntry.objects.count(),
        list(Server.objects.values()),
        list(Connection.objects.values()),
    )
    assert "Nothing to change." in apply()
    after = (
        AuditEntry.objects.count(),
        list(Server.objects.values()),
        list(Connection.objects.values()),
    )
    assert after == before


def test_a_dry_run_reports_and_stores_nothing(apply):
    assert "agent.published: Sales Assistant" in apply(WORKSPACE, "--dry-run")
    assert not Organization.objects.exists()


def test_a_named_object_gets_exactly_what_is_written(apply):
    apply()
    changed = WORKSPACE.replace("    share: {sales-team: run}\n", "")
    changed = changed.replace("      create_lead: required\n", "")
    apply(changed.replace("{pin: builder-crm, only: [whoami]}", "{}"))
    assert not Connection.objects.get().allows(member("teammate"))
    assert approvals() == {"delete_contact": "public"}
    sales = Agent.objects.get(slug="sales").published
    assert (sales.number, sales.tools[f"server:{Server.objects.get().pk}"]) == (2, {})


def test_objects_that_the_file_does_not_name_are_left_alone(apply):
    apply()
    before = export()
    assert "Nothing to change." in apply("organization: {slug: acme, name: Acme}\nagents:\n")
    assert export() == before


def test_a_draft_survives_a_file_that_has_not_changed(apply):
    apply()
    Agent.objects.filter(slug="sales").update(instructions="Work in progress")
    apply()
    assert Agent.objects.get(slug="sales").instructions == "Work in progress"


def test_a_file_does_not_let_a_leaver_back_in(apply):
    apply()
    change_member(member("builder"), member("teammate"), role="member", is_active=False)
    apply()
    assert not member("teammate").is_active


@pytest.mark.parametrize(
    ("right", "wrong", "expected"),
    [
        ("server: crm", "server: erp", "line 23, connections[0].server: There is no server “erp”"),
        (
            "pin: builder-crm",
            "pin: gone",
            "line 34, agents[0].tools.crm.pin: There is no connection",
        ),
        ("only: [whoami]", "only: [who]", "agents[0].tools.crm.only[0]: “crm” has no tool “who”"),
        (
            "create_lead:",
            "create_leads:",
            "line 19, servers[0].approvals.create_leads: “crm” has no",
        ),
        ("delete_contact:", "create_lead:", "line 20: “create_lead” is written twice"),
        ("instructions:", "instruction:", "line 32, agents[0].instruction: This key is not known"),
        ("{sales-team: run}", "{sales-team: use}", "line 26, connections[0].share.sales-team"),
        ("{sales-team: run}", "{who@example.com: run}", "who@example.com is not a member"),
        ("CRM_KEY", "UNSET_KEY", "line 25, connections[0].api_key_env: The environment variable"),
        ("- slug: crm", "- slug: admin", "line 14, servers[0].slug: Pinkfish itself uses “admin”"),
        ("- slug: crm", "- slug: My_CRM", "line 14, servers[0].slug: Use lower-case letters"),
        ("slug: research", "slug: sales", "line 37, agents[1]: “sales” is written twice"),
        ("url: CRM_URL", "url: ftp://crm", "line 16, servers[0].url: Enter an address"),
        ("provider: openai-compatible", "provider: other", "line 9, models[0].provider"),
        ("{email: teammate@example.com}", "{email: teammate}", "line 4, members[1].email"),
        ("teams:", "teams: [", "This is not YAML"),
        ("slug: acme", "slug: A/B", "line 1, organization.slug"),
        ("slug: research", 'slug: ""', "line 37, agents[1].slug: This cannot be empty"),
        ("name: CRM", "name: No", "line 15, servers[0].name: Expected text. Put quotes"),
        ("model: stand-in", "model: 4.10", "line 10, models[0].model: Put it in quotes"),
        ("CRM_KEY", "sk-live-1", "api_key_env: Write the name of an environment variable"),
        ("the pipeline", "x" * 50_000, "agents[0].instructions: Use at most 50,000 characters"),
        ("agent-memory:", "agent-memory: {only: [x]}", "only[0]: “agent-memory” has no tool “x”"),
        ("agent-memory:", "agent-memory: {pin: builder-crm}", "pin: “agent-memory” is built in"),
        ("model: default", "output_schema: {type: array}", "output_schema: An output schema desc"),
        (WORKSPACE, "", "line 1, organization: This key is missing"),
        (WORKSPACE, "[" * 5000, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_place_and_nothing_is_stored(apply, right, wrong, expected):
    with pytest.raises(CommandError) as raised:
        apply(WORKSPACE.replace(right, wrong))
    assert expected in str(raised.value)
    assert not Organization.objects.exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_type_and_save_it_means_the_same(apply, encoding):
    apply()
    typed = WORKSPACE.replace("builder@example.com", "Builder@Example.COM").replace(
        ": run", ": Run"
    )
    assert "Nothing to change." in apply(typed.replace("\n", "\r\n"), encoding=encoding)


@pytest.mark.django_db(transaction=True)
def test_a_server_that_does_not_answer_is_a_warning_and_keeps_its_approvals(apply, monkeypatch):
    monkeypatch.setenv("CRM_KEY", "not-yet-valid")
    assert "line 14, servers[0]: Its tools are not listed yet." in apply()
    monkeypatch.setenv("CRM_KEY", "builder-key")
    apply()
    assert approvals() == {"create_lead": "required", "delete_contact": "public"}


def test_the_operator_can_define_a_server_by_command(apply, tmp_path):
    text = f"""
        organization: {{slug: acme}}
        servers:
          - {{slug: crm, command: {sys.executable} -m pinkfish.demo.crm {tmp_path}}}
    """
    assert "crm lists 8 tools." in apply(textwrap.dedent(text))


def test_stored_credentials_do_not_follow_a_connection_to_a_new_owner(apply):
    apply()
    moved = "owner: teammate@example.com\n"
    apply(WORKSPACE.replace("owner: builder@example.com\n    api_key_env: CRM_KEY\n", moved))
    assert Connection.objects.get().needs_reconnect


def test_an_export_has_no_secret_and_applying_it_changes_nothing(apply, model_server):
    apply()
    exported = export()
    assert "builder-key" not in exported and model_server.key not in exported
    assert "Nothing to change." in apply(exported)
    assert not Connection.objects.get().needs_reconnect
    assert LanguageModel.objects.get().settings().api_key == model_server.key


def test_an_export_rebuilds_the_organization_with_connections_waiting_for_their_keys(apply):
    apply()
    exported = export()
    Organization.objects.update(slug="former")
    apply(exported)
    assert yaml.safe_load(export()) == yaml.safe_load(exported)
    rebuilt = Connection.objects.get(organization__slug="acme")
    assert rebuilt.needs_reconnect
    assert not rebuilt.allows(rebuilt.organization.members.get(role="member"), Level.MANAGE)


def test_a_broken_pin_stays_broken_through_an_export(apply):
    apply()
    delete_connection(member("builder"), Connection.objects.get())
    assert "Nothing to change." in apply(export())


def test_an_emptied_share_of_a_server_means_nobody(apply):
    apply(WORKSPACE.replace("    name: CRM\n", "    share:\n"))
    assert not Server.objects.restrict(member("teammate")).exists()


def test_a_key_in_a_servers_address_is_not_exported_and_survives_a_round_trip(apply):
    apply(WORKSPACE.replace("CRM_URL", "CRM_URL?region=eu&apiKey=open-sesame"))
    exported = export()
    assert "?region=eu&apiKey=HIDDEN" in exported and "open-sesame" not in exported
    assert "Nothing to change." in apply(exported)
    assert Server.objects.get().url.endswith("apiKey=open-sesame")
    assert "servers[0].url: Replace HIDDEN" in apply(exported.replace("slug: acme", "slug: new"))


def test_a_connection_gets_exactly_the_narrow_shares_written_and_export_has_them(apply):
    written = "narrow_shares: [{to: sales-team, through: sales, until: 2999-01-31}]"
    narrow = WORKSPACE.replace("share: {sales-team: run}", written)
    assert "once builder@example.com accepts" in apply(narrow)
    connection, agent = Connection.objects.get(), Agent.objects.get(slug="sales")

    def lent():
        return narrowly_shared_connections(
            member("teammate"), connection.server_id, [str(agent.published_id)]
        )

    assert lent() == []
    accept_version(member("builder"), connection, through_agent(agent, agent.published))
    entries = AuditEntry.objects.count()
    apply(export())
    assert (lent(), AuditEntry.objects.count()) == ([connection], entries)
    assert "last day has passed" in apply(narrow.replace("2999", "2001"))
    assert lent() == []
    apply(narrow)
    apply()
    assert not connection.narrow_shares.exists()


def test_a_server_that_nobody_has_connected_says_so(apply):
    unconnected = WORKSPACE.replace("    api_key_env: CRM_KEY\n", "")
    assert "servers[0]: Its tools are not listed yet. It needs a connection." in apply(unconnected)


def test_an_export_hides_a_commands_secret_and_applying_it_keeps_the_secret(apply, tmp_path):
    command = [str(tmp_path / "missing"), "--token", "abc", "--verbose"]
    server = {"slug": "local", "command": command}
    apply(yaml.safe_dump({"organization": {"slug": "acme"}, "servers": [server]}))
    exported = export()
    assert yaml.safe_load(exported)["servers"][0]["command"][1:3] == ["--token", "HIDDEN"]
    assert "Nothing to change." in apply(exported)
    with pytest.raises(CommandError, match="command: Replace HIDDEN"):
        apply(exported.replace("--verbose", "--quiet"))
    assert Server.objects.get().command == command
    assert "command: Replace HIDDEN" in apply(exported.replace("slug: acme", "slug: new"))


RULE = '{when: "amount > `5000`", public: true, expires_in: 2h, by_others: true}'


def test_an_approval_rule_is_applied_exported_and_removed(apply):
    apply(WORKSPACE.replace("create_lead: required", f"create_lead: {RULE}"))
    exported = export()
    assert yaml.safe_load(exported)["servers"][0]["approvals"] == {
        "create_lead": yaml.safe_load(RULE),
        "delete_contact": "public",
    }
    entries = AuditEntry.objects.count()
    apply(exported)
    assert AuditEntry.objects.count() == entries
    apply()
    assert str(ServerTool.objects.get(name="create_lead").rule) == ""


@pytest.mark.parametrize(
    ("rule", "told"),
    [
        ("{when: amount > 5000}", "create_lead.when: This is not a JMESPath"),
        ("{expires_in: 5}", "create_lead.expires_in: Write a whole number and a unit"),
        ("{by_other: true}", "create_lead.by_other: This key is not known"),
        ("sometimes", "Write none, required or public"),
    ],
)
def test_a_mistake_in_an_approval_rule_is_named(apply, rule, told):
    with pytest.raises(CommandError, match=told):
        apply(WORKSPACE.replace("create_lead: required", f"create_lead: {rule}"))
