import io
import zipfile

import pytest

from core.errors import Refused
from tools.skills.actions import import_skill
from tools.skills.bundles import MAX_BUNDLE_BYTES, MAX_FILES, read_bundle, write_bundle
from tools.skills.models import Skill

DESCRIPTION = "Use when: a café asks about order #12"
BODY = "# Steps\n\nAsk first.\n\n---\n\nThen write."
CLEAN = f'---\nname: qualify-lead\ndescription: "{DESCRIPTION}"\n---\n\n{BODY}\n'
UNQUOTED = CLEAN.replace('"', "")


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return packed.getvalue()


def with_field(line):
    return CLEAN.replace("name:", f"{line}\nname:").encode()


AS_SAVED = {
    "clean": CLEAN.encode(),
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "blank lines and spaces": ("\n\n" + CLEAN.replace("---\nname", "---  \nname")).encode(),
    "no-break spaces": CLEAN.replace("name: ", "name:\xa0").encode(),
    "no quotes": UNQUOTED.encode(),
    "wrapped": UNQUOTED.replace("asks ", "asks\n\t").encode(),
    "folded": UNQUOTED.replace("description:", "description: >\n ").encode(),
    "capitals": UNQUOTED.replace("name: qualify-", "Name: Qualify ")
    .replace("desc", "Desc")
    .encode(),
    "in a code block": f"```markdown\n{CLEAN}```\n".encode(),
    "zip": zipped({"SKILL.md": CLEAN}),
    "zip from a Mac": zipped({"q/": "", "q/skill.md": CLEAN, "__MACOSX/q/._skill.md": "\0"}),
    "zip from Windows": zipped({"skills\\q\\SKILL.md": CLEAN, "README.md": "Outside"}),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_skill_reads_the_same_however_it_was_saved(form):
    bundle = read_bundle(AS_SAVED[form])
    read = [bundle.fields[name] for name in ("slug", "description", "instructions")]
    assert (read, bundle.files) == (["qualify-lead", DESCRIPTION, BODY], {})


REFUSED = {
    "must begin with": b"# Just Markdown",
    "needs a description": b"---\nname: a\n---\nText",
    "needs a name": b"---\n- a list\n---\nText",
    "not valid YAML, near line 3": with_field("license: [open"),
    "no alias": with_field("a: &a [1]\nb: *a"),
    "nest 10 deep": with_field("a: " + "[" * 5_000),
    "20,000 characters": with_field("a: " + "x" * 20_000),
    "metadata must be": with_field("metadata: text"),
    "pinkfish-context may hold": with_field("metadata: {pinkfish-context: chat}"),
    "at most 1024 characters": CLEAN.replace("café", "x" * 1_024).encode(),
    "at most 100000 characters": CLEAN.encode() + b"x" * 100_000,
    "binary data": b"\x89PNG\0\0",
    "at most 10 MB": b"x" * (MAX_BUNDLE_BYTES + 1),
    "damaged": zipped({"SKILL.md": CLEAN})[:-30],
    "no SKILL.md": zipped({"README.md": CLEAN}),
    "holds 2 skills": zipped({"a/SKILL.md": CLEAN, "b/SKILL.md": CLEAN}),
    "leads out": zipped({"SKILL.md": CLEAN, "../other": ""}),
    "unpacks to more": zipped({"SKILL.md": CLEAN, "big": "0" * MAX_BUNDLE_BYTES}),
    "200 files": zipped({"SKILL.md": CLEAN} | {str(n): "" for n in range(MAX_FILES + 1)}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_file_that_cannot_be_imported_is_refused_with_the_cause(builder, cause):
    with pytest.raises(Refused, match=cause):
        import_skill(builder, read_bundle(REFUSED[cause]))
    assert not Skill.objects.exists()


def test_an_exported_skill_imports_with_its_ties_files_and_other_fields(builder, outsider):
    text = with_field("license: MIT\nmetadata:\n  version: 1.10")
    files = {"references/sizes.md": b"Small", "assets/logo.png": b"\x89PNG\0"}
    skill = import_skill(builder, read_bundle(zipped({"SKILL.md": text} | files)))
    skill.name, skill.tools, skill.contexts = "Qualify!", ["crm"], ["agent-execution"]
    name, content = write_bundle(skill)
    assert name == "qualify-lead.zip"
    assert "qualify-lead/SKILL.md" in zipfile.ZipFile(io.BytesIO(content)).namelist()
    again = read_bundle(content)
    assert again.fields == {field: getattr(skill, field) for field in again.fields}
    assert again.fields["other_fields"] == {"license": "MIT", "metadata": {"version": "1.10"}}
    assert again.files == files
    assert import_skill(outsider, again).tools == ["crm"]


def test_importing_again_replaces_only_a_skill_that_one_manages_and_only_if_asked(
    builder, teammate
):
    first = import_skill(builder, read_bundle(CLEAN.encode()))
    Skill.objects.update(tools=["crm"])
    newer = read_bundle(CLEAN.replace(BODY, "Newer").encode())
    assert import_skill(builder, newer).slug == "qualify-lead-2"
    assert import_skill(teammate, newer, replace=True).slug == "qualify-lead-3"
    assert Skill.objects.get(pk=first.pk).instructions == BODY
    import_skill(builder, newer, replace=True)
    first.refresh_from_db()
    assert (first.instructions, first.tools) == ("Newer", ["crm"])
