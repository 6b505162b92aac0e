from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext


def database_work(action):
    """Queries, and on SQLite the hundreds of instructions that they took."""
    steps = []
    watch = getattr(connection.connection, "set_progress_handler", lambda *_: None)
    watch(lambda: steps.append(1), 100)
    with CaptureQueriesContext(connection) as queries:
        action()
    watch(None, 0)
    assert not any("COUNT(" in query["sql"] for query in queries)
    return len(queries), len(steps)


@transaction.atomic
def empty_tables():
    """All but the two that `migrate` fills."""
    names = set(connection.introspection.django_table_names(only_existing=True))
    tables = [f'"{name}"' for name in sorted(names - {"auth_permission", "django_content_type"})]
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute(f"LOCK {', '.join(tables)} IN EXCLUSIVE MODE")
        for table in tables:
            cursor.execute(f"DELETE FROM {table}")
