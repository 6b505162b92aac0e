import io

import pytest
from django.core.management import CommandError, call_command

from accounts.models import AuditEntry
from agents.models import Agent
from tests.support import make
from tests.support.workflows import run
from workflows.models import Workflow

WORKSPACE = """\
organization: {slug: acme, name: Acme}
agents:
  - {slug: sales, owner: builder@example.com, workflows: [new-lead]}
workflows:
  - slug: new-lead
    owner: builder@example.com
    inputs:
      company: {type: string, maxLength: 200}
    steps:
      - id: lead
        tool: crm_create_lead
        arguments: {company: "{{ inputs.company }}"}
    output: "{{ steps.lead }}"
    pins: {crm: service-account}
    share: {organization: run}
"""


@pytest.fixture
def apply(tmp_path, builder, crm):
    make.connection(builder, crm)
    make.connection(builder, crm, "service-key")

    def apply_text(text):
        (tmp_path / "workspace.yaml").write_text(text)
        call_command("apply", tmp_path / "workspace.yaml", stdout=io.StringIO())

    return apply_text


def test_a_files_workflow_is_published_pinned_and_given_to_its_agent(apply, builder, upstream):
    apply(WORKSPACE)
    made = Workflow.objects.get()
    assert run(builder, made, {"company": "Acme"}).status == "succeeded"
    assert [each.credential for each in upstream.calls] == ["service-key"]
    assert list(Agent.objects.get().published.tools) == [made.key]


def test_applying_again_or_applying_the_export_changes_no_workflow(apply):
    apply(WORKSPACE)
    changes = AuditEntry.objects.filter(action__regex="^(workflow|agent)")
    before, exported = changes.count(), io.StringIO()
    call_command("export", "acme", stdout=exported)
    apply(WORKSPACE)
    apply(exported.getvalue())
    assert "tool: crm_create_lead" in exported.getvalue()
    assert changes.count() == before


@pytest.mark.parametrize(
    ("right", "wrong", "told"),
    [
        (
            "inputs.company",
            "inputs.firm",
            "line 12, workflows[0].steps[0].arguments.company: There",
        ),
        ('{company: "', '{firm: "', "line 12, workflows[0].steps[0].arguments.company: Type a"),
        ('}}"}', '}}", size: 1}', "line 12, workflows[0].steps[0].arguments.size: The tool has no"),
        ("crm_create_lead", "mail_send", "line 11, workflows[0].steps[0].tool: There is no tool"),
        ("arguments:", "args:", "line 12, workflows[0].steps[0].args: This key is not known"),
        ("service-account", "gone", "line 14, workflows[0].pins.crm"),
        ("[new-lead]", "[old-lead]", "line 3, agents[0].workflows[0]: There is no workflow"),
    ],
)
def test_a_mistake_is_reported_with_its_place(apply, right, wrong, told):
    with pytest.raises(CommandError) as error:
        apply(WORKSPACE.replace(right, wrong))
    assert told in str(error.value)
    assert not Workflow.objects.exists()
