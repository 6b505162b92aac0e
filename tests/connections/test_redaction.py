import re
import shlex
from pathlib import Path

import pytest
from mcp_types import CallToolResult, TextContent

from connections.client import Endpoint
from connections.redaction import redact_answer, redact_command, secrets_in
from tests.support import make
from tests.support.calls import call_tool
from tools.calls.results import Result


@pytest.mark.parametrize(
    "written",
    [
        "--token abc",
        "--api-key=abc",
        "--clientSecret abc",
        "-e GITHUB_PAT=abc",
        "--header 'Authorization: Bearer abc'",
        "--header 'X-Api-Key: abc'",
        "postgres://me:abc@db/sales",
        "'https://crm.example/mcp?region=eu&apiKey=abc'",
        """--config '{"token": "abc"}'""",
        "-c 'crm --password abc --verbose'",
        "'Server=db;Pwd=abc;Port=1'",
    ],
)
def test_a_secret_in_a_command_is_hidden_and_the_rest_stays(written):
    command = shlex.split(f"crm {written} /srv")
    assert redact_command(command) == [each.replace("abc", "HIDDEN") for each in command]


@pytest.mark.parametrize(
    ("written", "secret"),
    [
        ("-t {}", "abc123"),
        ("-p {}", "hunter2!"),
        ("-u me:{}", "abc"),
        ("-x {}", "q7Zr-81mKd0pLx4TvB9_nY"),
        ("https://crm.example/s/{}/mcp", "YjE2ZDk0N2EtMzk1Zi00ZmQ=="),
        ("https://crm.example/mcp/{}?region=eu", "3f2a9c1e-7b4d-4e8a-9f60-5d1c2b3a4e7f"),
    ],
)
def test_a_secret_behind_a_short_flag_or_in_a_path_is_known_by_its_shape(written, secret):
    command, hidden = (shlex.split(f"crm {written.format(each)}") for each in (secret, "HIDDEN"))
    assert redact_command(command) == hidden
    assert (secrets_in(command), secrets_in(hidden)) == ({secret}, {"HIDDEN"})


@pytest.mark.parametrize(
    "written",
    [
        "-t stdio -p 8080 -p 8080:80 -t crm:v2 -u 1000:1000 -p /srv/data2",
        "mcp-server-elasticsearch-v8 https://crm.example/v2/sales-reporting-2024/hidden/mcp",
    ],
)
def test_ports_words_and_long_names_are_no_secrets(written):
    assert redact_command(command := shlex.split(f"crm {written}")) == command


def test_a_command_with_no_secret_stays_as_it_is():
    command = shlex.split("npx -y @scope/keys --max-tokens 100 --path /srv --no-auth --port 80 ''")
    assert redact_command(command) == command


@pytest.mark.parametrize("key", ["abc", "hunter", "12345678", "k-1/x", 'a"b'])
def test_a_short_key_is_hidden_in_a_tools_error(builder, crm, upstream, monkeypatch, key):
    def refuse(call):
        text = TextContent(text=f"The key {call.credential} has expired.")
        return CallToolResult(content=[text], is_error=True)

    monkeypatch.setitem(upstream.keys, key, "short")
    upstream.add_tool("fail", handler=refuse)
    make.connection(builder, crm, key)
    record = call_tool(make.context(builder), "crm_fail", {})
    assert record.is_error and "The key [hidden] has expired." in record.summary


def test_a_short_key_is_hidden_in_a_protocol_error():
    endpoint = Endpoint("one", "CRM", headers={"Authorization": "Bearer abc"})
    assert endpoint.quote("abc is not in the abcd list") == "[hidden] is not in the abcd list"


def test_a_key_that_is_a_word_leaves_data_and_structure_alone():
    assert redact_answer(data := Result.of("some text").wire, "text", []) == data
    assert (
        redact_answer(Result.error("bad text").wire, "text", [])
        == Result.error("bad [hidden]").wire
    )


def test_a_short_key_that_is_no_word_is_hidden_in_any_answer():
    answer = redact_answer(Result.of({"url": "/?k=p%2F4ss0", "env": "p/4ss0"}).wire, "p/4ss0", [])
    assert answer == Result.of({"url": "/?k=[hidden]", "env": "[hidden]"}).wire


def test_a_secret_of_the_command_is_hidden_in_a_tools_error():
    answer = redact_answer(Result.error("Refused abc.").wire, None, ["crm", "--token", "abc"])
    assert Result(answer).text == "Refused [hidden]."


def test_no_form_that_saves_can_put_its_fields_in_the_address_bar():
    templates = (Path(__file__).parents[2] / "templates").rglob("*.html")
    html = "".join(each.read_text() for each in templates)
    forms = re.findall(r"(<form[^>]*hx-post[^>]*>)(.*?)</form>", html, re.DOTALL)
    tags = [tag for tag, body in forms if re.search(r"form|field|name=|include", body)]
    assert tags and [tag for tag in tags if 'method="post"' not in tag] == []
