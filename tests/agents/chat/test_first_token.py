"""What stands between a message and its first word. benchmarks/load.py has the times."""

import re

import pytest
from django.db import connection
from django.db.models.sql import Query

from agents.conversations import send_message, start_conversation
from tests.support import make
from tests.support.model_server import say

# From `send_message` to the run's end.
MAX_STATEMENTS, MAX_COMMITS = 40, 5
MAX_QUERIES = 32
# Each takes several times as long as a prepared one: the session's user.
MAX_COMPILED_QUERIES = 1


@pytest.fixture
def path_to_first_word(builder, teammate, crm, model, signed_in, monkeypatch):
    """The statements from the POST until text is stored, and those that the ORM had to compile."""
    agent, browser = make.agent(builder, crm), signed_in(teammate)
    statements, compiled, get_compiler = [], [], Query.get_compiler

    def running(execute, sql, parameters, *others):
        if "SAVEPOINT" not in sql:
            statements.append(f"{sql} {parameters}")
        return execute(sql, parameters, *others)

    def noting(query, *args, **kwargs):
        if not query.subquery:
            compiled.append((len(statements), query.model))
        return get_compiler(query, *args, **kwargs)

    monkeypatch.setattr(Query, "get_compiler", noting)
    sent = []
    monkeypatch.setattr("runs.lifecycle.send_after_commit", lambda _, run, *__: sent.append(run))

    def send():
        conversation = start_conversation(teammate, agent, "chat")
        model.script(say("Hello."))
        compiled.clear()
        statements.clear()
        with connection.execute_wrapper(running):
            browser.post(f"/chat/{conversation.pk}/send/", {"message": "Hi"})
            make.advance_run(sent.pop())
        stored = next(at for at, sql in enumerate(statements) if re.match("INSERT.*Hello", sql))
        return statements[: stored + 1], [table for at, table in compiled if at <= stored]

    send()
    return send()


def test_the_first_word_waits_for_few_queries_and_nearly_all_are_prepared(path_to_first_word):
    statements, compiled = path_to_first_word
    assert len(statements) <= MAX_QUERIES, "\n".join(statements)
    assert 0 < len(compiled) <= MAX_COMPILED_QUERIES, compiled


def test_a_whole_chat_of_one_word_takes_few_statements_and_commits(
    transactional_db, builder, crm, model
):
    agent, statements = make.agent(builder, crm), []
    model.respond_with(lambda _: say("Hello."))
    make.chat(builder, agent)
    conversation = start_conversation(builder, agent, "chat")
    with connection.execute_wrapper(
        lambda run, sql, *more: statements.append(sql) or run(sql, *more)
    ):
        make.advance_run(send_message(conversation, "Hi").pk)
    assert len([sql for sql in statements if sql.startswith("BEGIN")]) <= MAX_COMMITS
    assert len([sql for sql in statements if not sql.startswith("BEGIN")]) <= MAX_STATEMENTS
