import gzip

import pytest
from django.core.management import call_command

from pinkfish.api.guards import MAX_BODY_BYTES
from pinkfish.api.urls import router
from runs.models import Conversation
from tests.support import make

pytestmark = pytest.mark.postgres

RUNS = "/api/agents/sales-assistant/runs"


def test_every_list_needs_a_token_of_its_scope_and_a_session_is_none(api, builder, signed_in):
    browser, gateway = signed_in(builder), api(builder, "gateway")
    for path in (f"/api/{prefix}" for prefix, *_ in router.registry):
        answer = browser.get(path)
        assert (answer.status_code, answer["WWW-Authenticate"]) == (401, "Bearer")
        assert gateway.get(path).status_code == 403
        client = api(builder, "knowledge" if "knowledge" in path else "api")
        assert client.get(path, headers={"Accept": "text/html"}).json()["results"] == []


def test_a_token_past_its_rate_is_told_when_to_return(api, builder, settings):
    settings.PINKFISH_RATE_LIMIT = "2/h"
    client = api(builder)
    answers = [client.get("/api/agents") for _ in range(3)]
    assert [each.status_code for each in answers] == [200, 200, 429]
    assert 0 < int(answers[2]["Retry-After"]) <= 3600
    assert api(builder).get("/api/agents").status_code == 200


BAD_BODIES = {
    "empty": ("", 400, "message: This field is required"),
    "cut off": ('{"message": ', 400, "not valid JSON"),
    "not text": (b"\xff\xfe\xfd", 400, "not valid JSON"),
    "compressed": (gzip.compress(b"{}"), 400, "compressed with gzip"),
    "a list": ("[1]", 400, "must be a JSON object"),
    "infinite": ('{"message": 1e999}', 400, "not finite"),
    "endless number": ('{"message": ' + "9" * 9000 + "}", 400, "not valid JSON"),
    "wrong type": ('{"message": {}}', 400, "Not a valid string"),
    "blank": ('{"message": "  "}', 409, "Write a message first"),
    "NUL": ('{"message": "\\u0000"}', 400, "Null characters"),
    "half a character": ('{"message": "\\ud800"}', 400, "Surrogate characters"),
    "odd field name": ('{"\\ud800": 1}', 400, "Unknown field"),
    "run-as": ('{"message": "Hi", "run_as": "admin@example.com"}', 400, "run_as: Unknown field"),
    "bad id": ('{"message": "Hi", "conversation": "x"}', 400, "valid UUID"),
    "long": ('{"message": "' + "x" * 100_001 + '"}', 400, "no more than 100000"),
    "nested": ('{"message": ' + "[" * 40 + "]" * 40 + "}", 400, "32 levels"),
    "very nested": ("[" * 500_000, 400, "32 levels"),
    "huge": (" " * (MAX_BODY_BYTES * 2), 413, "larger than 2,000,000 bytes"),
}


def test_a_bad_body_gets_a_clear_error_and_starts_nothing(api, builder):
    make.agent(builder)
    client = api(builder)
    for case, (body, status, says) in BAD_BODIES.items():
        answer = client.post(RUNS, body)
        assert answer.status_code == status and says in answer.json()["detail"], case
    assert not Conversation.objects.exists()


def test_json_sent_with_curls_default_content_type_is_read(api, builder):
    make.agent(builder)
    answer = api(builder).post(RUNS, '{"message": "Hi"}', "application/x-www-form-urlencoded")
    assert answer.status_code == 202


@pytest.mark.parametrize(
    "query",
    ["page=" + "9" * 30, "page=x", "status=odd", "conversation=%00", "a=1&" * 2000],
    ids=lambda query: query[:16],
)
def test_a_bad_query_is_an_error_in_json(api, builder, query):
    answer = api(builder).get(f"/api/runs?{query}")
    assert answer.status_code in (400, 404) and answer.json()["detail"]


def test_a_trailing_slash_is_explained(api, builder):
    answer = api(builder).post(RUNS + "/", {"message": "Hi"})
    assert answer.status_code == 404 and "no trailing slash" in answer.json()["detail"]


def test_the_schema_is_valid_openapi(db, client, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    paths = client.get("/api/schema").json()["paths"]
    assert list(paths["/api/agents/{slug}/runs"]["post"]["responses"]) == ["202", "4XX"]
    assert list(paths["/api/connections"]["post"]["responses"]) == ["201", "4XX"]
