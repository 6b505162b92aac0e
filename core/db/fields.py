import json
import re
import uuid
from typing import Any

from django.db import models

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """`text` without the characters that a database's text column refuses."""
    return _UNSTORABLE.sub("\ufffd", text)


class ExactJSONField(models.Field):
    """JSON kept as text, since PostgreSQL's jsonb reorders keys and refuses NUL."""

    empty_strings_allowed = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.update(blank=True, editable=False)
        super().__init__(*args, **kwargs)

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None and self.null else json.dumps(value, separators=(",", ":"))

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else json.loads(value)


class Record(models.Model):
    """The base of most models: a random UUID, safe to put in a URL, and a creation time."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True
