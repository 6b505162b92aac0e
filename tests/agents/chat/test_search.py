import pytest
from django.urls import reverse

from agents.chat import search
from agents.chat.actions import delete_conversation, rename_conversation
from agents.chat.search import search_chats
from agents.conversations import send_again, send_message, start_conversation
from tests.support import make
from tests.support.model_server import say

pytestmark = pytest.mark.postgres


def said(member, agent, text, surface="chat"):
    return send_message(start_conversation(member, agent, surface), text)


def matches(member, query):
    return [hit.excerpt and hit.excerpt.match for hit in search_chats(member, query).hits]


def test_search_finds_titles_messages_and_replies_in_any_case_and_script(builder, model):
    model.script(say('Die Straße in İzmir: ПРИВЕТ, 東京 "100%"'))
    run = make.chat(builder, make.agent(builder), "Où est le Café?")
    rename_conversation(run.conversation, "Ödön’s trip")
    for query, match in {
        "CAFÉ": "Café",
        "cafe": "Café",
        "STRASSE": "Straße",
        "izmir": "İzmir",
        "привет": "ПРИВЕТ",
        "東京": "東京",
        '"100%"': '"100%"',
        "ÖDÖN": None,
        "trip café": "Café",
    }.items():
        assert matches(builder, query) == [match]
    for query in ("café tea", "attachments", "1_0", "\x00"):
        assert matches(builder, query) == []


def test_search_finds_only_what_ones_own_chats_show(admin, builder, teammate, signed_in):
    agent = make.agent(builder)
    said(teammate, agent, "secret <b>plan</b>")
    said(builder, agent, "secret", surface="api")
    delete_conversation(said(builder, agent, "secret").conversation)
    send_again(said(builder, agent, "secret").conversation, 1, "public")
    assert matches(builder, "secret") == matches(admin, "secret") == []
    page = signed_in(teammate).get(reverse("chat:past"), {"q": "SECRET"}).text
    assert "<mark>secret</mark> &lt;b&gt;plan" in page


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_SEARCHED_MESSAGES", 2), ("MAX_SEARCHED_CHARACTERS", 10)]
)
def test_one_search_reads_only_so_much_and_says_where_to_go_on(
    builder, monkeypatch, django_assert_num_queries, limit, value
):
    monkeypatch.setattr(search, limit, value)
    agent = make.agent(builder)
    for text in ("a needle", "some hay", "more hay"):
        said(builder, agent, text)
    with django_assert_num_queries(3):
        first = search_chats(builder, "needle")
    rest = search_chats(builder, "needle", first.older)
    assert (first.hits, len(rest.hits), rest.older) == ([], 1, "")
