"""Finding rows by how a column begins, without reading the others."""

from django.db import connection
from django.db.models import Q


def begins_with(field: str, prefix: str) -> Q:
    """As `startswith`, for which SQLite would use no index and would ignore case."""
    if connection.vendor == "sqlite":
        return Q(**{f"{field}__gte": prefix, f"{field}__lt": f"{prefix}\U0010ffff"})
    return Q(**{f"{field}__startswith": prefix})
