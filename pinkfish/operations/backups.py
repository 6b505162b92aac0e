"""One archive that holds an install: its database, its files and its keys."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.db import connection, models, transaction

from accounts.models import Organization
from core.db.locks import hold_lock
from core.db.sqlite.base import flush_commits
from core.db.stored_files import BACKUP_LOCK, forget_postponed_files
from core.disk import flush_path
from core.errors import Refused
from core.keys import KEY_FILE
from pinkfish.operations.after_restore import hold_back_unfinished_work
from pinkfish.operations.database import UNFINISHED_RESTORE, migrate, only_server

FORMAT = 1
FILES = "files/"


def write_backup(path: Path) -> int:
    """Write the archive, readable by its owner only. A server may be running.

    Returns how many files the storage has lost, though the database names them.
    """
    _refuse_pooler()
    lost = 0
    # While the lock is held no stored file is deleted, and none is ever changed in place.
    with hold_lock(BACKUP_LOCK), tempfile.TemporaryDirectory(dir=path.parent) as folder:
        database, draft = Path(folder, "database"), Path(folder, "backup")
        names = _dump(database)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            manifest = {"format": FORMAT, "database": connection.vendor}
            archive.writestr("manifest.json", json.dumps(manifest))
            archive.write(settings.PINKFISH_DATA_DIR / KEY_FILE, KEY_FILE)
            archive.write(database, "database")
            for name in names:
                try:
                    with (
                        default_storage.open(name) as source,
                        archive.open(FILES + name, "w", force_zip64=True) as target,
                    ):
                        shutil.copyfileobj(source, target)
                except FileNotFoundError:
                    lost += 1
        draft.chmod(0o600)
        flush_path(draft)
        draft.replace(path)
    flush_path(path.parent)
    return lost


def restore_backup(path: Path, *, resume: bool = False) -> dict[str, int]:
    """Fill an empty, stopped install from an archive. Raises `Refused` if that cannot be done.

    Unfinished work is held back, and counted in the result, unless `resume` is set.
    """
    _refuse_pooler()
    unfinished = settings.PINKFISH_DATA_DIR / UNFINISHED_RESTORE
    with only_server():
        try:
            with zipfile.ZipFile(path) as archive:
                _check_restorable(archive, is_retry=unfinished.exists())
                unfinished.touch()
                flush_path(unfinished.parent)
                _unpack(archive)
        except (zipfile.BadZipFile, KeyError):
            raise Refused(f"{path} is not a whole Pinkfish backup.") from None
        migrate(restoring=True)
        held = {} if resume else hold_back_unfinished_work()
        flush_commits()
        unfinished.unlink()
    return held


def _check_restorable(archive: zipfile.ZipFile, is_retry: bool) -> None:
    manifest = json.loads(archive.read("manifest.json"))
    if manifest["format"] > FORMAT:
        raise Refused("This backup was made by a later Pinkfish. Upgrade first.")
    if manifest["database"] != connection.vendor:
        raise Refused(f"This backup is of a {manifest['database']} database. Restore it into one.")
    has_tables = Organization._meta.db_table in connection.introspection.table_names()
    if has_tables and not is_retry and Organization.objects.exists():
        raise Refused("This install has data. Restore into a new data folder and database.")
    if archive.testzip():
        raise zipfile.BadZipFile


def _unpack(archive: zipfile.ZipFile) -> None:
    for name in archive.namelist():
        if not name.startswith(FILES):
            continue
        stored, size = name.removeprefix(FILES), archive.getinfo(name).file_size
        if not (default_storage.exists(stored) and default_storage.size(stored) == size):
            default_storage.delete(stored)
            with archive.open(name) as content:
                default_storage.save(stored, File(content))
    forget_postponed_files()
    (settings.PINKFISH_DATA_DIR / KEY_FILE).write_bytes(archive.read(KEY_FILE))
    flush_path(settings.PINKFISH_DATA_DIR / KEY_FILE)
    with tempfile.TemporaryDirectory(dir=settings.PINKFISH_DATA_DIR) as folder:
        _load(Path(archive.extract("database", folder)))


def _dump(path: Path) -> set[str]:
    """Write the database as it is at one moment. Returns the stored files that it names."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM INTO %s", [str(path)])
        with contextlib.closing(sqlite3.connect(path)) as dump:
            return _stored_files(dump.cursor())
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        cursor.execute("SELECT pg_export_snapshot()")
        snapshot = f"--snapshot={cursor.fetchone()[0]}"
        _run_postgres_tool("pg_dump", "--format=custom", snapshot, f"--file={path}")
        return _stored_files(cursor)


def _stored_files(cursor: Any) -> set[str]:
    tables, names = connection.introspection.table_names(), set()
    for model in apps.get_models():
        for field in model._meta.local_fields:
            # Before an upgrade, a later version's tables are not there yet.
            if isinstance(field, models.FileField) and model._meta.db_table in tables:
                cursor.execute(str(model._base_manager.order_by().values(field.name).query))
                names |= {name for (name,) in cursor.fetchall() if name}
    return names


def _refuse_pooler() -> None:
    """PostgreSQL's tools change their session's settings, which a pooler would pass to others."""
    if connection.vendor == "sqlite":
        return
    connect = partial(connection.Database.connect, autocommit=True)  # type: ignore[attr-defined]
    parameters = connection.get_connection_params()
    with connect(**parameters) as first, connect(**parameters) as second:
        sessions = [
            each.execute("SELECT pg_backend_pid()").fetchone()
            for each in [first, first, second] * 5
        ]
    if sessions[0] == sessions[2] or sessions != [sessions[0], sessions[0], sessions[2]] * 5:
        raise Refused(
            "DATABASE_URL names a pooler. For this command, give PostgreSQL’s own address."
        )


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
