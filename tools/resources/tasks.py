import threading

from core.background import every
from tools.resources.datastore.imports import import_next, sweep_leftovers
from tools.resources.models import Indexing

# Indexing is all computing, so a process does one document at a time and leaves room for runs.
_busy = threading.Lock()
_importing = threading.Lock()


@every(seconds=10)
def index_documents() -> None:
    """An upload starts this at once. The clock finds what a lost message or worker left."""
    if not Indexing.objects.exists() or not _busy.acquire(blocking=False):
        return
    try:
        # Imported here to keep NumPy out of start-up.
        from tools.resources.knowledge.indexing import index_next

        while index_next():
            pass
    finally:
        _busy.release()


@every(seconds=10)
def import_records() -> None:
    """As above, an import starts this at once, and a process does one at a time."""
    if _importing.acquire(blocking=False):
        try:
            while import_next() or sweep_leftovers():
                pass
        finally:
            _importing.release()
