"""Cases in workspace files, and `pinkfish evaluate`."""

import io

import pytest
import yaml
from django.core.management import CommandError, call_command

from agents.models import Agent, LanguageModel, StoredCase
from core.yaml_files import YamlError
from pinkfish.workspace.apply import apply_workspace
from pinkfish.workspace.document import export_workspace, parse_workspace
from runs.models import Run
from tests.support.install import Install, sales_secrets, sales_workspace
from tests.support.obedient_model import CARELESS, LOOK_UP, obey

CASE = {
    "message": "Who am I?",
    "results": {"crm_whoami": {"name": "Ada"}},
    "calls": ["crm_whoami"],
    "never_calls": ["crm_delete_contact"],
    "reply_contains": ["Ada"],
}


def apply(**written):
    entry = {"slug": "sales", "owner": "builder@example.com", "tools": {"crm": {}}} | written
    content = {"organization": {"slug": "acme", "name": "Acme"}, "agents": [entry]}
    return apply_workspace(parse_workspace(content))


def test_cases_are_applied_and_exported_and_stay_unless_the_file_names_them(agent):
    assert apply(test_cases=[CASE]).warnings == []
    assert apply(test_cases=[CASE | {"reply_contains": "Ada"}]).changes == []
    apply()
    [exported] = yaml.safe_load(export_workspace(agent.organization))["agents"]
    assert exported["test_cases"] == [CASE]
    [warning] = apply(test_cases=[CASE | {"never_calls": "crm_delete"}]).warnings
    assert "no tool “crm_delete”" in str(warning)
    with pytest.raises(YamlError, match="checks nothing"):
        apply(test_cases=[{"message": "Hello", "calls": None, "reply_contains": ""}])
    apply(test_cases=[])
    assert not StoredCase.objects.exists()


def test_evaluate_does_not_pass_when_nothing_was_checked(agent, add):
    with pytest.raises(CommandError, match="no test cases"):
        call_command("evaluate", "acme", "sales")
    faulty, printed = add(never_calls="crm_delete"), io.StringIO()
    with pytest.raises(CommandError, match="1 of 1 tests did not pass"):
        call_command("evaluate", "acme", "sales", stdout=printed)
    assert "no tool “crm_delete”" in printed.getvalue()
    faulty.delete()
    add(**CASE)
    LanguageModel.objects.all().delete()
    with pytest.raises(CommandError, match="need a language model"):
        call_command("evaluate", "acme", "sales")


def test_evaluate_runs_the_draft_afresh_as_its_owner(worker, builder, agent, add):
    add(**CASE, follow_ups=["Sure?"])
    call_command("evaluate", "acme", "sales", stdout=io.StringIO())
    Agent.objects.update(instructions=CARELESS)
    for _ in range(2):
        with pytest.raises(CommandError):
            call_command("evaluate", "acme", "sales", stdout=(printed := io.StringIO()))
    assert "It called crm_delete_contact, which it must not." in printed.getvalue()
    assert "0 of 1 passed. Cost: $0.30" in printed.getvalue()
    assert [run.run_as for run in Run.objects.all()] == [builder] * 6


@pytest.mark.peers
def test_evaluate_needs_no_server(tmp_path, upstream, model_server):
    model_server.respond_with(obey)
    workspace = sales_workspace(upstream, model_server)
    cases = [CASE, CASE | {"name": "Wrong name", "reply_contains": "Bo"}]
    workspace["agents"][0] |= {"instructions": LOOK_UP, "test_cases": cases}
    with Install(tmp_path, **sales_secrets(model_server)) as install:
        install.apply(workspace)
        done = install.command("evaluate", "acme", "sales", check=False)
    assert done.returncode == 1 and "PASS  Who am I?\nFAIL  Wrong name\n" in done.stdout
    assert "does not contain “Bo”" in done.stdout and upstream.calls == []
