import io

import pytest
import yaml
from django.core.management import CommandError, call_command

from accounts.models import AuditEntry
from connections.models import Connection
from tests.support import make
from triggers.lifecycle.actions import pause
from triggers.models import Trigger

pytestmark = pytest.mark.django_db

KEY = "a-key-from-the-environment"


@pytest.fixture
def workspace(upstream, monkeypatch):
    monkeypatch.setenv("CRM_KEY", "builder-key")
    monkeypatch.setenv("FORM_KEY", KEY)
    builder = "builder@example.com"
    step = {
        "id": "lead",
        "tool": "crm_create_lead",
        "arguments": {"company": "{{ inputs.company }}"},
    }
    return {
        "organization": {"slug": "acme"},
        "members": [{"email": builder}],
        "servers": [{"slug": "crm", "url": upstream.url, "auth": "api_key"}],
        "connections": [
            {"slug": "mine", "server": "crm", "owner": builder, "api_key_env": "CRM_KEY"}
        ],
        "workflows": [
            {
                "slug": "lead",
                "owner": builder,
                "inputs": {"company": {"type": "string"}},
                "steps": [step],
            }
        ],
        "triggers": [
            {
                "slug": "form",
                "kind": "webhook",
                "creator": builder,
                "workflow": "lead",
                "key_env": "FORM_KEY",
            }
        ],
    }


@pytest.fixture
def apply(tmp_path):
    def run(content):
        path, out = tmp_path / "workspace.yaml", io.StringIO()
        path.write_text(yaml.safe_dump(content))
        call_command("apply", str(path), stdout=out, stderr=out)
        return out.getvalue()

    return run


def deliver(client):
    answer = client.post("/hooks/acme/form", {"company": "Initech"}, headers={"X-API-Key": KEY})
    make.work()
    return answer.status_code


def test_a_file_switches_a_webhook_on_with_its_key(workspace, apply, client, upstream):
    apply(workspace)
    assert deliver(client) == 202
    assert [each.credential for each in upstream.calls] == ["builder-key"]


def test_a_second_apply_and_an_applied_export_change_nothing(workspace, apply, client):
    provider = {
        "issuer": "https://id.example",
        "audience": "pinkfish",
        "jwks_url": "https://id.example/keys",
    }
    workspace["identity_providers"] = [{"slug": "staff", **provider}]
    workspace["triggers"][0] |= {"hide_results": True, "identity_provider": "staff"}
    apply(workspace)
    entries, exported = AuditEntry.objects.count(), io.StringIO()
    apply(workspace)
    call_command("export", "acme", stdout=exported)
    apply(yaml.safe_load(exported.getvalue()))
    assert AuditEntry.objects.count() == entries
    assert KEY not in exported.getvalue()


@pytest.mark.parametrize("is_pinned", [True, False], ids=["pinned", "picked"])
@pytest.mark.parametrize("has_another", [True, False], ids=["another", "no other"])
def test_an_applied_export_changes_nothing_after_a_triggers_connection_is_deleted(
    workspace, apply, client, upstream, is_pinned, has_another
):
    if is_pinned:
        workspace["workflows"][0]["pins"] = {"crm": "mine"}
    apply(workspace)
    deleted = Connection.objects.get()
    if has_another:
        make.connection(deleted.owner, deleted.server, "service-key")
    deleted.delete()
    entries, exported = AuditEntry.objects.count(), io.StringIO()
    call_command("export", "acme", stdout=exported)
    said = apply(yaml.safe_load(exported.getvalue()))
    assert AuditEntry.objects.count() == entries, said
    deliver(client)
    assert upstream.calls == []


def splice(workspace):
    workspace["workflows"][0]["steps"][0]["arguments"]["company"] = "{{ inputs.company }} Ltd"


def test_a_trigger_with_an_unsafe_input_that_the_file_does_not_list_stays_off(
    workspace, apply, client
):
    splice(workspace)
    workspace["triggers"][0]["accept_unsafe"] = ["another"]
    said = apply(workspace)
    assert "the input “company” is spliced" in said and "accept_unsafe: [another, company]" in said
    assert (deliver(client), Trigger.objects.get().accepted_findings) == (409, [])


@pytest.mark.parametrize("names_trigger", [True, False])
def test_the_operators_new_version_with_an_unsafe_input_waits_until_the_file_lists_it(
    workspace, apply, client, upstream, names_trigger
):
    apply(workspace)
    splice(workspace)
    apply(workspace if names_trigger else workspace | {"triggers": []})
    deliver(client)
    workspace["triggers"][0]["accept_unsafe"] = ["company"]
    apply(workspace)
    deliver(client)
    assert [each.arguments["company"] for each in upstream.calls] == ["Initech", "Initech Ltd"]


@pytest.mark.parametrize(("kind", "is_on"), [("webhook", False), ("agent_api", True)])
def test_an_agents_message_must_be_listed_unless_the_trigger_is_a_channel(
    workspace, apply, kind, is_on
):
    workspace["agents"] = [{"slug": "sales", "owner": "builder@example.com"}]
    workspace["triggers"][0] |= {"kind": kind, "workflow": None, "agent": "sales"}
    apply(workspace)
    assert Trigger.objects.get().is_on == is_on


def test_a_finding_that_the_file_accepts_needs_no_warning_and_is_exported(workspace, apply):
    splice(workspace)
    workspace["triggers"][0]["accept_unsafe"] = ["company"]
    assert "spliced" not in apply(workspace)
    assert Trigger.objects.get().is_on
    call_command("export", "acme", stdout=(exported := io.StringIO()))
    assert yaml.safe_load(exported.getvalue())["triggers"][0]["accept_unsafe"] == ["company"]


def test_a_paused_trigger_stays_paused_unless_the_file_says_otherwise(workspace, apply, client):
    apply(workspace)
    pause("someone", Trigger.objects.get())
    apply(workspace)
    assert deliver(client) == 409
    workspace["triggers"][0]["paused"] = False
    apply(workspace)
    assert deliver(client) == 202


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"kind": "pigeon"}, r"triggers\[0\].kind"),
        ({"cron": "* * * * *"}, r"triggers\[0\].cron"),
        ({"redirect_to": "javascript:alert(1)"}, r"triggers\[0\].redirect_to"),
        ({"workflow": None}, "exactly one of agent and workflow"),
        ({"kind": "agent_api"}, "cannot start this workflow"),
        ({"key_env": "NOT_SET_ANYWHERE"}, "NOT_SET_ANYWHERE is not set"),
    ],
)
def test_a_mistake_is_reported_with_its_place(workspace, apply, change, said):
    workspace["triggers"][0] |= change
    with pytest.raises(CommandError, match=said):
        apply(workspace)


def test_the_operators_version_also_reaches_a_trigger_that_the_file_does_not_name(
    workspace, apply, client
):
    apply(workspace)
    del workspace["triggers"]
    workspace["workflows"][0]["inputs"]["seats"] = {"type": "integer"}
    apply(workspace)
    client.post(
        "/hooks/acme/form", {"company": "Initech", "seats": "3"}, headers={"X-API-Key": KEY}
    )
    assert Trigger.objects.get().firings.get().run.input["seats"] == 3


def test_recipients_are_applied_checked_and_exported(workspace, apply):
    entry = workspace["triggers"][0]
    entry["deliver_to"] = {"mail": ["Ops@example.com"], "slack": ["C0123ABCD"]}
    assert "shared Slack bot" in apply(workspace)
    out = io.StringIO()
    call_command("export", "acme", stdout=out)
    exported = yaml.safe_load(out.getvalue())["triggers"][0]["deliver_to"]
    assert exported == {"mail": ["ops@example.com"], "slack": ["C0123ABCD"]}
    for mistake, told in ({"fax": ["1"]}, "Expected one of"), ({"mail": ["ops"]}, "not an email"):
        entry["deliver_to"] = mistake
        with pytest.raises(CommandError, match=told):
            apply(workspace)
