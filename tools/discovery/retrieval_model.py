import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from django.conf import settings

from tools.discovery.ranking.embedder import Embedder

logger = logging.getLogger(__name__)

RETRY_AFTER_SECONDS = 3_600


@dataclass(frozen=True)
class ModelStatus:
    state: str
    message: str


OFF = ModelStatus(
    "off", "Discovery is lexical: it matches words only, as no retrieval model is set."
)
LOADING = ModelStatus("loading", "Discovery is lexical while the retrieval model loads.")
READY = ModelStatus("ready", "Discovery matches by meaning and by words.")
FAILED = ModelStatus(
    "failed",
    "Discovery is lexical: it matches words only, as the retrieval model could not be loaded."
    " The server's log has the cause.",
)


class EmbedderLoader:
    """One a process: `EmbedderLoader(lambda: Embedder(source))`, or `None` for no model.

    The first use starts the load. After a failure, a use starts it again, now and then.
    """

    def __init__(self, load: Callable[[], Embedder] | None) -> None:
        self._load = load
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._embedder: Embedder | None = None
        self._failed_at: float | None = None

    def current(self) -> Embedder | None:
        """The embedder if it is ready. Returns at once."""
        with self._lock:
            if self._load is not None and self._is_due():
                self._thread = threading.Thread(
                    target=self._run, args=[self._load], name="retrieval-model", daemon=True
                )
                self._thread.start()
        return self._embedder

    def wait(self, timeout: float | None = None) -> Embedder | None:
        """The embedder once the load has ended: for background tasks and commands."""
        self.current()
        if self._thread is not None:
            self._thread.join(timeout)
        return self._embedder

    def status(self) -> ModelStatus:
        if self._load is None:
            return OFF
        if self.current() is not None:
            return READY
        return LOADING if self._failed_at is None else FAILED

    def _is_due(self) -> bool:
        if self._embedder is not None or (self._thread is not None and self._thread.is_alive()):
            return False
        return self._failed_at is None or time.monotonic() - self._failed_at >= RETRY_AFTER_SECONDS

    def _run(self, load: Callable[[], Embedder]) -> None:
        try:
            self._embedder = load()
        except Exception as error:  # The hub, the disk and the runtime share no error type.
            self._failed_at = time.monotonic()
            logger.warning("The retrieval model could not be loaded: %s", error)


def embedder_loader() -> EmbedderLoader:
    return _loader_of(settings.PINKFISH_RETRIEVAL_MODEL)


@cache
def _loader_of(source: str) -> EmbedderLoader:
    if source.lower() == "off":
        return EmbedderLoader(None)
    return EmbedderLoader(partial(Embedder, source, settings.PINKFISH_DATA_DIR / "models"))
