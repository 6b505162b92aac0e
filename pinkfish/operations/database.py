"""Making the database ready for a process that starts."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations import Migration
from django.db.migrations.executor import MigrationExecutor

from core.db.locks import hold_lock, try_folder_lock
from core.errors import Refused

# In the data folder from the start of a restore until nothing in it can be repeated any more.
UNFINISHED_RESTORE = "restore-in-progress"


def migrate(*, restoring: bool = False) -> None:
    """Processes that start together migrate one after the other."""
    if not restoring and (settings.PINKFISH_DATA_DIR / UNFINISHED_RESTORE).exists():
        raise Refused("A restore has not finished here. Run `pinkfish restore` again.")
    with hold_lock("migrate"):
        executor = MigrationExecutor(connection)
        if plan := executor.migration_plan(executor.loader.graph.leaf_nodes()):
            if not connection.introspection.table_names():
                _create_tables(executor, plan)
            call_command("migrate", verbosity=0, skip_checks=True)


def _create_tables(executor: MigrationExecutor, plan: list[tuple[Migration, bool]]) -> None:
    """Make an empty database straight from the models. Replaying their history takes seconds."""
    executor.recorder.ensure_schema()
    with connection.schema_editor() as editor:
        for model in apps.get_models():
            if model._meta.can_migrate(connection):
                editor.create_model(model)
        for migration, _ in plan:
            # The stubs describe a later Django.
            executor.record_migration(migration)  # type: ignore[call-arg, arg-type]


@contextmanager
def only_server() -> Iterator[None]:
    """Without Redis, two servers would not share their queue, live updates or rate limits."""
    with try_folder_lock("serve") as is_only:
        if not (is_only or settings.REDIS_URL):
            raise Refused(
                f"Pinkfish is already running on {settings.PINKFISH_DATA_DIR}. "
                "Stop it first, or set another PINKFISH_DATA_DIR."
            )
        yield
