"""One archive that holds an install: its database, its files and its keys."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import zipfile
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.db import connection, models

from accounts.models import Organization
from core.errors import Refused
from core.keys import KEY_FILE
from pinkfish.operations.database import migrate
from runs.lifecycle import cancel_run
from runs.models import Run

FORMAT = 1
FILES = "files/"


def write_backup(path: Path) -> None:
    """Write the archive, readable by its owner only. A server may be running."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        database, draft = Path(folder, "database"), Path(folder, "backup")
        _dump(database)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            manifest = {"format": FORMAT, "database": connection.vendor}
            archive.writestr("manifest.json", json.dumps(manifest))
            archive.write(settings.PINKFISH_DATA_DIR / KEY_FILE, KEY_FILE)
            archive.write(database, "database")
            for name in _stored_files():
                with (
                    contextlib.suppress(FileNotFoundError),  # deleted since the dump
                    default_storage.open(name) as source,
                    archive.open(FILES + name, "w", force_zip64=True) as target,
                ):
                    shutil.copyfileobj(source, target)
        draft.chmod(0o600)
        draft.replace(path)


def restore_backup(path: Path) -> None:
    """Fill an empty, stopped install from an archive. Raises `Refused` if that cannot be done."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_restorable(archive)
            _unpack(archive)
    except (zipfile.BadZipFile, KeyError):
        raise Refused(f"{path} is not a whole Pinkfish backup.") from None
    migrate()
    # These may have gone on after the backup, so resuming them could repeat a write.
    for run in Run.objects.unfinished().exclude(status=Run.Status.WAITING):
        cancel_run(run, "The run was in progress when the restored backup was made.")


def _check_restorable(archive: zipfile.ZipFile) -> None:
    manifest = json.loads(archive.read("manifest.json"))
    if manifest["format"] > FORMAT:
        raise Refused("This backup was made by a later Pinkfish. Upgrade first.")
    if manifest["database"] != connection.vendor:
        raise Refused(f"This backup is of a {manifest['database']} database. Restore it into one.")
    has_tables = Organization._meta.db_table in connection.introspection.table_names()
    if has_tables and Organization.objects.exists():
        raise Refused("This install has data. Restore into a new data folder and database.")
    if archive.testzip():
        raise zipfile.BadZipFile


def _unpack(archive: zipfile.ZipFile) -> None:
    for name in archive.namelist():
        if name.startswith(FILES) and not default_storage.exists(name.removeprefix(FILES)):
            with archive.open(name) as content:
                default_storage.save(name.removeprefix(FILES), File(content))
    (settings.PINKFISH_DATA_DIR / KEY_FILE).write_bytes(archive.read(KEY_FILE))
    with tempfile.TemporaryDirectory(dir=settings.PINKFISH_DATA_DIR) as folder:
        _load(Path(archive.extract("database", folder)))


def _stored_files() -> list[str]:
    return [
        name
        for model in apps.get_models()
        for field in model._meta.fields
        if isinstance(field, models.FileField)
        for name in model._default_manager.values_list(field.name, flat=True)
        if name
    ]


def _dump(path: Path) -> None:
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM INTO %s", [str(path)])
    else:
        _run_postgres_tool("pg_dump", "--format=custom", f"--file={path}")


def _load(path: Path) -> None:
    if connection.vendor == "sqlite":
        connection.ensure_connection()
        with contextlib.closing(sqlite3.connect(path)) as source:
            source.backup(connection.connection)
    else:
        options = ["--clean", "--if-exists", "--no-owner", "--no-acl", "--single-transaction"]
        _run_postgres_tool("pg_restore", *options, str(path))


def _run_postgres_tool(program: str, *arguments: str) -> None:
    database = connection.settings_dict
    # By environment, so that the password is in no process list.
    named = {f"PG{name}": str(database[name]) for name in ("HOST", "PORT", "USER", "PASSWORD")}
    named["PGSSLMODE"] = database["OPTIONS"].get("sslmode", "")
    environment = os.environ | {name: value for name, value in named.items() if value}
    if not shutil.which(program):
        raise Refused(f"This needs PostgreSQL's {program} on the PATH.")
    command = [program, f"--dbname={database['NAME']}", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)  # noqa: S603
    if done.returncode:
        raise Refused(f"{program} failed: {done.stderr.strip()}")
