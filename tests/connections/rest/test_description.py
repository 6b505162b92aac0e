import json
from urllib.parse import unquote

import pytest

from connections.rest.description import read_description
from connections.rest.requests import build_request
from connections.rest.schemas import MAX_SCHEMA_CHARACTERS
from core.errors import Refused
from tests.support.rest_apis import described
from tools.calls.arguments import schema_error

BASE = "https://api.example.com/v1"
LIST, OBJECT = ["a", "b c"], {"x": 1, "y": True}


def read(paths, **rest):
    return read_description(json.dumps(described(paths, **rest)))


def taking(schema):
    return {"post": {"requestBody": {"content": {"application/json": {"schema": schema}}}}}


@pytest.mark.parametrize(
    "place, style, explode, value, sent",
    [
        ("path", "simple", False, LIST, "/a,b%20c"),
        ("path", "simple", True, OBJECT, "/x=1,y=true"),
        ("path", "simple", False, "a/b?c#d@e", "/a%2Fb%3Fc%23d%40e"),
        ("path", "label", True, LIST, "/.a.b%20c"),
        ("path", "matrix", False, OBJECT, "/;p=x,1,y,true"),
        ("path", "matrix", True, LIST, "/;p=a;p=b%20c"),
        ("query", "form", True, LIST, "/?p=a&p=b%20c"),
        ("query", "form", True, OBJECT, "/?x=1&y=true"),
        ("query", "form", False, LIST, "/?p=a,b%20c"),
        ("query", "form", True, "a&key=b", "/?p=a%26key%3Db"),
        ("query", "spaceDelimited", False, [1, 2], "/?p=1%202"),
        ("query", "pipeDelimited", False, [1, 2], "/?p=1%7C2"),
        ("query", "deepObject", True, OBJECT, "/?p%5Bx%5D=1&p%5By%5D=true"),
    ],
)
def test_a_parameter_is_sent_in_its_style(place, style, explode, value, sent):
    parameter = {"name": "p", "in": place, "style": style, "explode": explode, "schema": {}}
    [tool] = read({"/{p}" if place == "path" else "/": {"get": {"parameters": [parameter]}}})[
        "tools"
    ]
    assert build_request(BASE, tool["operation"], {"p": value}, "key").url == BASE + sent


@pytest.mark.parametrize(
    "arguments",
    [{"id": each} for each in ("", ".", "..", "../admin", "a\\..\\b", "%2e%2e", "..;x")]
    + [{"id": "1", "filter": {"KEY": "other"}}, {"id": "1", "X-Tag": "a\r\nHost: b"}],
)
def test_no_argument_leaves_its_place(arguments):
    parameters = [{"name": "filter", "in": "query"}, {"name": "X-Tag", "in": "header"}]
    [tool] = read({"/things/{id}": {"get": {"parameters": parameters}}})["tools"]
    with pytest.raises(Refused):
        build_request(BASE, tool["operation"], arguments, "key")


@pytest.mark.parametrize(
    "path, method, arguments",
    [
        ("/things?_method=DELETE", "get", {}),
        ("/things", "post", {"body": {"_method": "DELETE"}}),
        ("/things", "get", {"X_Key": "other"}),
    ],
)
def test_nothing_overrides_the_method_or_respells_the_key(path, method, arguments):
    operation = {"parameters": [{"name": "X_Key", "in": "header"}]}
    [tool] = read({path: {method: operation}})["tools"]
    with pytest.raises(Refused, match="No argument may set"):
        build_request(BASE, tool["operation"], arguments, "X-Key")


def test_a_header_that_signs_in_or_routes_is_no_argument():
    names = ("Host", "authorization", "x-key", "X-HTTP-Method-Override", "X-Tag")
    parameters = [{"name": each, "in": "header"} for each in names]
    schemes = {"securitySchemes": {"k": {"type": "apiKey", "in": "header", "name": "X-Key"}}}
    [tool] = read({"/": {"get": {"parameters": parameters}}}, components=schemes)["tools"]
    assert list(tool["inputSchema"]["properties"]) == ["X-Tag"]


def test_a_broken_operation_is_named_with_its_cause_and_takes_down_no_other(api):
    found = read(
        {
            "/remote": taking({"$ref": f"{api.url}/schema.json"}),
            "/missing": taking({"$ref": "#/components/schemas/Gone"}),
            "/odd": {"get": "text"},
            "/../up": {"get": {}},
            "@example.org/": {"get": {}},
            "/upload": {"put": {"servers": [{"url": "https://files.example.org"}]}},
            "/good": {"get": {"operationId": "a/good"}, "delete": {"operationId": "a/good"}},
        }
    )
    tools = {each["name"]: each["annotations"]["readOnlyHint"] for each in found["tools"]}
    assert tools == {"a/good": True, "delete_good": False}
    causes = {each["name"]: each["cause"] for each in found["left_out"]}
    assert len(causes) == 6 and api.requests == []
    assert "is not fetched" in causes["post_remote"] and "is missing" in causes["post_missing"]
    assert "files.example.org" in causes["put_upload"]


def test_recursive_and_huge_schemas_stay_bounded_and_still_check_their_top():
    def level(number):
        below = {"$ref": f"#/components/schemas/L{(number + 1) % 30}"}
        fields = {"name": {"type": "string", "nullable": True}, **dict.fromkeys("abcdef", below)}
        return {"type": "object", "properties": fields, "additionalProperties": False}

    schemas = {"schemas": {f"L{number}": level(number) for number in range(30)}}
    [tool] = read({"/": taking({"$ref": "#/components/schemas/L0"})}, components=schemas)["tools"]
    schema, deep = tool["inputSchema"], {"name": None}
    for _ in range(20):
        deep = {"a": deep}
    assert len(json.dumps(schema)) < MAX_SCHEMA_CHARACTERS
    assert schema_error({"body": deep | {"name": None}}, schema) is None
    assert "body.name" in schema_error({"body": {"name": 1}}, schema)


def test_swagger_in_yaml_gives_its_base_its_sign_in_and_its_form():
    found = read_description("""
        swagger: 2.0
        host: api.example.com
        basePath: /v1
        securityDefinitions: {key: {type: apiKey, in: query, name: key}}
        paths:
          /send:
            post:
              responses: {200: {}}
              parameters:
                - {name: to, in: formData, type: array, collectionFormat: pipes}
                - {name: on, in: query, type: string, enum: [no, 2026-01-01]}
    """)
    key = {"auth": "api_key", "api_key_name": "key", "api_key_in": "query"}
    assert found["proposes"] == {"url": BASE, "sign_ins": [key]}
    [tool] = found["tools"]
    assert tool["inputSchema"]["properties"]["on"]["enum"] == ["no", "2026-01-01"]
    request = build_request(BASE, tool["operation"], {"body": {"to": [1, 2]}}, "key")
    assert unquote(request.read()) == "to=1|2"


@pytest.mark.parametrize("text", ["", "<html>", "{", "[]", '{"openapi": "4.0"}'])
def test_what_is_no_description_is_refused(text):
    with pytest.raises(Refused):
        read_description(text)
