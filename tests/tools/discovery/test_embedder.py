from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tools.discovery.ranking.documents import Document
from tools.discovery.ranking.embedder import DEFAULT_MODEL, TOKENIZER_FILE, Embedder
from tools.discovery.ranking.index import Index, make_query

pytestmark = pytest.mark.peers

TOOLS = [
    Document("weather", "get_forecast", "The weather for a city over the next days", "Meteo"),
    Document("meeting", "create_event", "Add an event to a calendar", "Calendar"),
    Document("refund", "refund_payment", "Return a charge to the customer", "Billing"),
]


@pytest.fixture(scope="module")
def embedder():
    return Embedder()


@pytest.fixture(scope="module")
def index(embedder):
    return Index(TOOLS, {tool.id: embedder.embed_document(tool) for tool in TOOLS})


@pytest.mark.parametrize(
    ("request_text", "tool"),
    [
        ("will it rain tomorrow?", "weather"),
        ("schedule an appointment", "meeting"),
        ("give the buyer their money back", "refund"),
    ],
)
def test_a_tool_is_found_by_meaning_alone(index, embedder, request_text, tool):
    assert index.search(make_query(request_text, None)) == []
    assert index.search(make_query(request_text, embedder))[0].id == tool


def test_confidence_tells_a_fitting_request_from_an_unrelated_one(index, embedder):
    assert index.search(make_query("refund this payment", embedder))[0].confidence > 0.8
    assert index.search(make_query("peel six potatoes", embedder))[0].confidence < 0.2


def test_a_folder_gives_the_same_model_as_the_hub(embedder):
    from huggingface_hub import try_to_load_from_cache

    folder = Path(try_to_load_from_cache(DEFAULT_MODEL, TOKENIZER_FILE)).parent
    local = Embedder(str(folder))
    assert local.identity == embedder.identity
    assert np.array_equal(local.embed("send mail"), embedder.embed("send mail"))


def test_a_fingerprint_changes_only_with_what_is_embedded(embedder):
    tool, fingerprint = TOOLS[0], embedder.fingerprint(TOOLS[0])
    assert embedder.fingerprint(replace(tool, id="7", group_description="New")) == fingerprint
    for field in ("name", "description", "group", "parameters"):
        assert embedder.fingerprint(replace(tool, **{field: "changed"})) != fingerprint


@pytest.mark.parametrize("text", ["", "\ud800\x00", "word " * 10**6], ids=["empty", "odd", "huge"])
def test_any_text_gives_a_unit_vector(embedder, text):
    assert np.linalg.norm(embedder.embed(text)) == pytest.approx(1)


def test_only_the_first_128_tokens_count(embedder):
    def differ_after(words):
        return not np.array_equal(*(embedder.embed("a " * words + end) for end in ("cat", "tax")))

    # Two tokens mark the start and the end.
    assert differ_after(125) and not differ_after(126)


def test_words_that_the_model_cannot_read_are_left_out(embedder):
    assert np.array_equal(embedder.embed("weather 🦩 预"), embedder.embed("weather"))
