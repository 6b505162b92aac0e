"""Web search, by the operator's SearXNG or else by a library that needs no key."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from django.conf import settings
from pydantic import Field

from core.addresses import AllowList
from tools.calls.context import Call, ToolError
from tools.embedded.fetching import fetch
from tools.embedded.service import Service

# Asked in this order, until one has results. The manual names their hosts.
KEYLESS_ENGINES = ("duckduckgo", "brave", "mojeek")
KEYLESS_SECONDS = 5
MAX_ANSWER_BYTES = 5_000_000
MAX_QUERY_CHARACTERS = 500
MAX_RESULTS = 20
MAX_SNIPPET_CHARACTERS = 500

service = Service(
    "web-search", "Web Search", "Search the web for news, facts and current information."
)

# The library blocks. With threads of its own, silent engines hold up nothing else.
_engines = ThreadPoolExecutor(8, "web-search")

# A page's title, address and snippet.
Hit = tuple[Any, Any, Any]


@service.tool("Search the Web", read_only=True, open_world=True)
async def search(
    call: Call,
    q: Annotated[
        str,
        Field(max_length=MAX_QUERY_CHARACTERS, pattern=r"\S", description="What to search for."),
    ],
    count: Annotated[
        int, Field(ge=1, le=MAX_RESULTS, description="How many results to return.")
    ] = 8,
) -> dict[str, Any]:
    """Search the web for the latest news, articles, facts and current information on any topic,
    as with an internet search engine. Returns the title, URL and snippet of each web page."""
    hits = await (_search_searxng(q) if settings.PINKFISH_SEARXNG_URL else _search_keyless(q))
    results = [
        {
            "title": str(title or "")[:MAX_SNIPPET_CHARACTERS],
            "url": url,
            "snippet": str(snippet or "")[:MAX_SNIPPET_CHARACTERS],
        }
        for title, url, snippet in hits
        if isinstance(url, str) and url.startswith(("https://", "http://"))
    ]
    return {"query": q, "results": results[:count]}


async def _search_searxng(q: str) -> list[Hit]:
    url = settings.PINKFISH_SEARXNG_URL.rstrip("/").removesuffix("/search") + "/search"
    query = {"q": q, "format": "json"}
    response = await fetch(url, "SearXNG", MAX_ANSWER_BYTES, AllowList.OUTBOUND, params=query)
    if response.status_code == 403:
        raise ToolError('SearXNG refused. Its operator must add "json" to search.formats.')
    if not response.is_success:
        raise ToolError(f"SearXNG answered with HTTP {response.status_code}.")
    try:
        hits = response.json()["results"]
        return [(hit.get("title"), hit.get("url"), hit.get("content")) for hit in hits]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ToolError("SearXNG's answer is not a list of results in JSON.") from None


async def _search_keyless(q: str) -> list[Hit]:
    for name in KEYLESS_ENGINES:
        if hits := await asyncio.get_running_loop().run_in_executor(
            _engines, _query_engine, name, q
        ):
            return hits
    # The library does not tell an empty answer from a blocked one.
    raise ToolError(
        "The search engines found nothing, or did not answer. For dependable search, "
        "the operator can set PINKFISH_SEARXNG_URL."
    )


def _query_engine(engine_name: str, q: str) -> list[Hit]:
    # Imported here, so that listing the tools does not load the search library.
    from ddgs.engines import ENGINES
    from ddgs.exceptions import DDGSException
    from lxml.etree import LxmlError

    engine = ENGINES["text"][engine_name](timeout=KEYLESS_SECONDS)
    # The library's client poses as a browser, and has no address guard. Without redirects, it
    # reaches only the engine's fixed HTTPS address.
    engine.http_client.client.follow_redirects = False
    try:
        return [(hit.title, hit.href, hit.body) for hit in engine.search(q) or () if hit.href]
    except (DDGSException, LxmlError):
        return []
