from pathlib import Path

from playwright.sync_api import expect

from tests.support import make
from tools.skills.models import Skill


def test_a_skill_is_written_exported_imported_and_shared(open_page, builder, crm, tmp_path):
    agent = make.agent(builder, crm)
    page = open_page(builder, "/tools/")
    page.get_by_role("link", name="Skills").click()
    page.get_by_role("link", name="New skill").click()
    page.get_by_label("Name", exact=True).fill("Qualify a lead")
    page.get_by_label("Description").fill("Use it when someone asks about a new prospect.")
    page.get_by_label("Instructions").fill("## Steps\n\n1. Ask for the **budget**.\n2. Add a lead.")
    page.locator("summary", has_text="CRM").click()
    page.locator("[value=crm_create_lead]").check()
    page.get_by_label("Sales Assistant").check()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", name="Steps")).to_be_visible()
    assert Skill.objects.values_list("tools", "agents").get() == (["crm_create_lead"], [agent.key])

    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    page.get_by_role("link", name="Skills").click()
    page.get_by_role("button", name="Import").click()
    dialog = page.locator("#dialog")

    def upload(content):
        (tmp_path / "SKILL.md").write_bytes(content)
        dialog.get_by_label("File").set_input_files(tmp_path / "SKILL.md")
        dialog.get_by_role("button", name="Import").click()

    upload(b"# No front matter")
    expect(dialog).to_contain_text("must begin with its name and description")
    upload(Path(download.value.path()).read_bytes())
    expect(page.get_by_text("Imported as “qualify-a-lead-2”.")).to_be_visible()
    page.get_by_role("button", name="Share").click()
    expect(dialog).to_contain_text("Qualify a lead")


def test_a_skill_saved_in_a_stale_tab_offers_to_keep_mine(open_page, builder):
    fields = {"name": "Qualify", "description": "For leads", "instructions": "Ask."}
    Skill.objects.create(organization=builder.organization, owner=builder, **fields)
    page = open_page(builder, "/tools/skills/qualify/edit/")
    for choice, kept in (("Discard my change", "Theirs"), ("Keep mine", "Mine")):
        Skill.objects.update(instructions=f"Theirs, before {choice}")
        page.get_by_label("Instructions").fill("Mine")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("alert")).to_contain_text("Someone else changed the instructions")
        expect(page.get_by_label("Instructions")).to_have_value("Mine")
        with page.expect_navigation():
            page.get_by_text(choice, exact=True).click()
        assert Skill.objects.get().instructions.startswith(kept)
