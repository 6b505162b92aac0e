import re
from pathlib import Path

import pytest
from django.core.management import call_command

pytestmark = pytest.mark.postgres

ROOT = Path(__file__).parents[2]


def test_the_migrations_match_the_models(db, settings):
    settings.MIGRATION_MODULES = {}
    call_command("makemigrations", "--check", "--dry-run")


def test_a_migration_that_changes_data_imports_no_code_of_the_product_but_field_types():
    packages = {each.parent.name for each in ROOT.glob("*/__init__.py")}
    sources = [path.read_text() for name in packages for path in (ROOT / name).rglob("0*.py")]
    imported = {
        module
        for source in sources
        if "RunPython" in source
        for module in re.findall(r"^\s*(?:from|import) ([\w.]+)", source, re.MULTILINE)
    }
    assert "django.db" in imported
    ours = {each for each in imported if each.partition(".")[0] in packages}
    assert ours <= {"core.db.fields", "core.db.stored_files", "core.secrets", "core.slugs"}
