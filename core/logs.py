import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

_fields: ContextVar[dict[str, str]] = ContextVar("log_fields")


@contextmanager
def log_fields(**fields: object) -> Iterator[None]:
    """Add `fields` to every line that is logged inside."""
    token = _fields.set({name: str(value) for name, value in fields.items()})
    try:
        yield
    finally:
        _fields.reset(token)


class JsonFormatter(logging.Formatter):
    """Writes only the fields below. A record's extras, such as a request, may hold a secret."""

    def format(self, record: logging.LogRecord) -> str:
        # A traceback that was cleaned of a secret comes as text.
        trace = self.formatException(record.exc_info) if record.exc_info else record.exc_text
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            **_fields.get({}),
            "exception": trace,
        }
        return json.dumps({name: value for name, value in entry.items() if value is not None})
