"""This process's retrieval model, as the settings name it."""

from functools import cache, partial

from django.conf import settings

from tools.discovery.model_loader import EmbedderLoader
from tools.discovery.ranking.embedder import Embedder


def loader() -> EmbedderLoader:
    return _loader_of(settings.PINKFISH_RETRIEVAL_MODEL)


@cache
def _loader_of(source: str) -> EmbedderLoader:
    if source.lower() == "off":
        return EmbedderLoader(None)
    return EmbedderLoader(partial(Embedder, source, settings.PINKFISH_DATA_DIR / "models"))
