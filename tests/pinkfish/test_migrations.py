import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from django.core.management import call_command

from tests.support.install import Install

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
    assert ours <= {
        "core.db.fields",
        "core.db.stored_files",
        "core.money",
        "core.secrets",
        "core.slugs",
    }


def layout_of(install):
    """Each table's columns, keys, indexes and checks, and how many rows it has."""
    [path] = install.folder.glob("data/*.sqlite3")
    with closing(sqlite3.connect(path)) as database:

        def rows(sql, *values):
            return sorted(database.execute(sql, values), key=repr)

        return {
            table: (
                rows('SELECT name, type, "notnull", dflt_value FROM pragma_table_info(?)', table),
                rows('SELECT "table", "from", "to" FROM pragma_foreign_key_list(?)', table),
                rows("SELECT sql FROM sqlite_master WHERE type = 'index' AND tbl_name = ?", table),
                sorted(re.findall(r'CONSTRAINT "\w+"|CHECK|UNIQUE', sql)),
                rows(f'SELECT count(*) FROM "{table}"'),
            )
            for table, sql in rows("SELECT name, sql FROM sqlite_master WHERE type = 'table'")
            if not table.startswith("sqlite_")
        }


@pytest.mark.peers
def test_a_new_database_is_what_its_migrations_would_have_made(tmp_path):
    new, migrated = Install(tmp_path / "new"), Install(tmp_path / "migrated")
    migrated.command("migrate")
    for install in (new, migrated):
        install.apply({"organization": {"slug": "acme"}})
    assert "django_migrations" in layout_of(new) and layout_of(new) == layout_of(migrated)
