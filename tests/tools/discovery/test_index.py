from dataclasses import replace

import numpy as np
import pytest

from tools.discovery.ranking.documents import Document
from tools.discovery.ranking.index import Index, Query, make_query
from tools.discovery.ranking.vectors import from_bytes, to_bytes

pytestmark = pytest.mark.postgres

TOOLS = [
    Document("mail", "send_message", "Send an email", "Gmail", parameters="recipient"),
    Document("chat", "send_message", "Post to a channel", "Slack", "Team conversations"),
    Document("issue", "createIssue", "File a bug report", "Jira"),
]
AXES = np.eye(4, dtype=np.float32)
VECTORS = {"mail": AXES[0], "chat": AXES[1], "issue": AXES[2]}


def found(index, query, **options):
    return [match.id for match in index.search(query, **options)]


def words(request, vector=None):
    return replace(make_query(request, None), vector=vector)


@pytest.mark.parametrize(
    ("request_text", "tool"),
    [
        ("create issues", "issue"),
        ("bug", "issue"),
        ("slack", "chat"),
        ("conversation", "chat"),
        ("recipient", "mail"),
    ],
)
def test_without_a_model_every_field_is_searched_by_its_words(request_text, tool):
    assert found(Index(TOOLS), words(request_text)) == [tool]


def test_a_stored_vector_finds_a_tool_that_shares_no_word_with_the_request():
    stored = {id_: from_bytes(to_bytes(vector)) for id_, vector in VECTORS.items()}
    assert found(Index(TOOLS, stored), words("ping my colleagues", AXES[1]), limit=1) == ["chat"]


def test_a_tool_with_no_vector_yet_competes_by_its_words():
    index = Index(TOOLS, {"mail": AXES[0], "chat": AXES[1]})
    vaguely_mail = 0.3 * AXES[0] + 0.95 * AXES[2]
    assert found(index, words("create a Jira issue", vaguely_mail))[0] == "issue"


@pytest.mark.parametrize("vector", [None, AXES[0]])
def test_tools_that_are_not_allowed_neither_appear_nor_change_a_confidence(vector):
    query = words("send an email message", vector)
    restricted = Index(TOOLS, VECTORS).search(query, allowed=["chat", "issue", "deleted"])
    assert restricted[0].id == "chat"
    assert restricted == Index(TOOLS[1:], VECTORS).search(query)


def test_a_hidden_server_of_the_same_name_changes_no_confidence():
    namesakes = [replace(tool, group="Office") for tool in TOOLS]
    query = words("send a message", AXES[0])
    restricted = Index(namesakes, VECTORS).search(query, allowed=["chat", "issue"])
    assert restricted == Index(namesakes[1:], VECTORS).search(query)


def test_nothing_allowed_nothing_indexed_or_nothing_asked_finds_nothing():
    assert found(Index(TOOLS, VECTORS), words("email", AXES[0]), allowed=[]) == []
    assert found(Index([]), words("email", AXES[0])) == []
    assert found(Index(TOOLS, VECTORS), Query({}, None)) == []


@pytest.mark.parametrize(("fitting", "unrelated"), [(None, None), (AXES[0], AXES[3])])
def test_confidence_is_low_when_only_a_stray_word_fits(fitting, unrelated):
    index = Index(TOOLS, VECTORS)
    assert 0.7 < index.search(words("send an email", fitting))[0].confidence <= 1
    stray = words("paint the garden fence post green", unrelated)
    assert 0 <= index.search(stray)[0].confidence < 0.3
