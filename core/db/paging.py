"""Cursor paging, newest first: `newest_first`, then `limit_to_page`, then `make_page`."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from django.core.exceptions import BadRequest
from django.db.models import Model, Q, QuerySet

PAGE_SIZE = 50

M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class Page(Generic[M]):
    rows: list[M]
    older: str  # the cursor of the next page, if there is one


def newest_first(rows: QuerySet[M], cursor: str, field: str = "created_at") -> QuerySet[M]:
    """The rows after `cursor`, or all if it is empty. Raises `BadRequest` for a bad cursor."""
    rows = rows.order_by(f"-{field}", "-pk")
    if not cursor:
        return rows
    try:
        time, _, pk = cursor.partition("_")
        moment, last = datetime.strptime(time, "%Y%m%dT%H%M%S.%f%z"), uuid.UUID(pk)
    except ValueError:
        raise BadRequest("This is not the address of a page.") from None
    # The first condition alone is what an index can seek to.
    return rows.filter(
        Q(**{f"{field}__lte": moment}), Q(**{f"{field}__lt": moment}) | Q(pk__lt=last)
    )


def limit_to_page(rows: QuerySet[M, Any]) -> QuerySet[M, Any]:
    """One row more than a page holds, so that `make_page` knows whether there is another."""
    return rows[: PAGE_SIZE + 1]


def make_page(rows: Iterable[M], field: str = "created_at") -> Page[M]:
    found = sorted(rows, key=lambda row: (getattr(row, field), row.pk), reverse=True)
    if len(found) <= PAGE_SIZE:
        return Page(found, "")
    return Page(found[:PAGE_SIZE], cursor_after(found[PAGE_SIZE - 1], field))


def cursor_after(row: Model, field: str = "created_at") -> str:
    return f"{getattr(row, field):%Y%m%dT%H%M%S.%f}Z_{row.pk}"
