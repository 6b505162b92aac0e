import io

import pytest
import yaml
from django.core.management import CommandError, call_command

from accounts.models import Level
from accounts.sharing import share
from tests.support import make
from tools.skills.models import Skill

WRITTEN = {"name": "Qualify", "description": "When to", "instructions": "Ask."}


def test_run_lets_one_read_and_export_and_manage_lets_one_change(
    admin, builder, teammate, outsider, signed_in, make_skill
):
    share(builder, make_skill(builder, shared=False), teammate, Level.RUN)

    def answers(member):
        client, pages = signed_in(member), ("", "export/", "edit/", "delete/")
        return [client.get(f"/tools/skills/qualify/{page}").status_code for page in pages]

    assert answers(builder) == [200] * 4
    assert answers(teammate) == [200, 200, 404, 404]
    assert answers(admin) == answers(outsider) == [404] * 4
    assert "Qualify" not in signed_in(admin).get("/tools/skills/").text
    signed_in(teammate).post("/tools/skills/qualify/delete/")
    assert Skill.objects.exists()
    signed_in(builder).post("/tools/skills/qualify/delete/")
    assert not Skill.objects.exists()


def test_a_skill_is_tied_only_to_agents_that_one_manages(builder, teammate, signed_in):
    agent = make.agent(builder)
    written = WRITTEN | {"tied_agents": [agent.key]}
    assert "valid choice" in signed_in(teammate).post("/tools/skills/new/", written).text
    signed_in(builder).post("/tools/skills/new/", written)
    skill = Skill.objects.get()
    share(builder, skill, teammate, Level.MANAGE)
    signed_in(teammate).post("/tools/skills/qualify/edit/", WRITTEN | {"instructions": "New."})
    skill.refresh_from_db()
    assert (skill.instructions, skill.agents) == ("New.", [agent.key])


def test_a_skills_text_stays_text(builder, signed_in, make_skill):
    make_skill(builder, "<b>x", description="<b>x", instructions="<b>x", tools=["<b>x"])
    for page in ("", "bx/", "bx/edit/"):
        text = signed_in(builder).get(f"/tools/skills/{page}").text
        assert "&lt;b&gt;x" in text
        assert "<b>x" not in text


def test_the_skills_of_a_workspace_file_apply_and_export_unchanged(db, tmp_path, upstream):
    owner = "builder@example.com"
    skill = {
        "slug": "qualify",
        "name": "Qualify",
        "owner": owner,
        "description": "How to qualify a sales lead",
        "instructions": "Ask for the budget first.",
        "tools": ["crm_create_lead", "web-search"],
        "agents": ["sales"],
        "context": ["agent-execution"],
        "share": {"organization": "run"},
    }

    def run(*arguments):
        call_command(*arguments, stdout=(output := io.StringIO()), stderr=output)
        return output.getvalue()

    def apply(**changes):
        workspace = {
            "organization": {"slug": "acme"},
            "members": [{"email": owner}],
            "servers": [{"slug": "crm", "url": upstream.url}],
            "agents": [{"slug": "sales", "owner": owner}],
            "skills": [skill | changes],
        }
        (tmp_path / "workspace.yaml").write_text(yaml.safe_dump(workspace))
        return run("apply", tmp_path / "workspace.yaml")

    apply()
    assert yaml.safe_load(run("export", "acme"))["skills"] == [skill]
    assert "Nothing to change." in apply(context="Agent-Execution")
    with pytest.raises(CommandError, match=r"skills\[0\].tools\[0\]: There is no server “erp”"):
        apply(tools=["erp_order"])
