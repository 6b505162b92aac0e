"""Servers whose descriptions and parsing of requests are not ours: FastAPI's and Gitea's."""

import io
import socket
import threading
from typing import Annotated

import pytest
import uvicorn
import yaml
from django.core.management import call_command

from accounts.models import Member
from connections.models import ApiDescription, Server
from connections.rest.importing import set_description
from tests.support import make
from tests.support.calls import call_tool
from tests.support.rest_apis import api_server, gitea
from tools.artifacts import save_artifact
from tools.calls.summaries import result_value
from tools.servers.sync import sync_server

PDF = b"%PDF-1.7 \xff\x00" * 100


@pytest.fixture(scope="module")
def shop():
    from fastapi import Depends, FastAPI, Form, Query, Response, UploadFile
    from fastapi.security import APIKeyQuery
    from pydantic import BaseModel

    app = FastAPI()

    class Part(BaseModel):
        name: str
        parts: list["Part"] = []

    @app.get("/orders/{number}", operation_id="read")
    def read(
        number: int,
        tags: Annotated[list[str], Query()],
        key: Annotated[str, Depends(APIKeyQuery(name="key"))],
    ):
        return {"number": number, "tags": tags, "known": key == "shop-key-1"}

    @app.post("/parts", operation_id="add")
    def add(part: Part):
        return part

    @app.post("/notes", operation_id="note")
    def note(text: Annotated[str, Form()]):
        return {"text": text}

    @app.post("/files", operation_id="copy")
    def copy(title: Annotated[str, Form()], file: UploadFile | None = None):
        content = f"{title} {file.filename} ".encode() + file.file.read()
        return Response(content, media_type=file.content_type)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", app
        server.should_exit = True
        thread.join()


@pytest.fixture
def apply(db, tmp_path):
    def run(workspace):
        (tmp_path / "workspace.yaml").write_text(yaml.safe_dump(workspace))
        call_command("apply", tmp_path / "workspace.yaml", stdout=io.StringIO())
        call_command("export", "acme", stdout=(exported := io.StringIO()))
        return yaml.safe_load(exported.getvalue())

    return run


def test_fastapi_takes_json_forms_and_files_and_its_file_becomes_an_artifact(
    shop, builder, context, call
):
    assert sync_server(api_server(builder, url=shop[0], openapi=f"{shop[0]}/openapi.json"))
    part = {"name": "ä", "parts": [{"name": "b", "parts": []}]}
    assert result_value(call("add", body=part)) == part
    assert result_value(call("note", body={"text": "a&b=ü +"})) == {"text": "a&b=ü +"}
    refused = call("add", body={"name": "a", "parts": [{}]})
    assert "HTTP 422" in refused.summary and "Field required" in refused.summary

    file = save_artifact(builder, context.scope, "invoice.pdf", PDF)
    copied = call("copy", body={"title": "May", "file": f"artifact:{file.pk}"}).artifacts.get()
    assert (copied.media_type, copied.read()) == ("application/pdf", b"May invoice.pdf " + PDF)


def test_a_workspace_keeps_the_first_base_address_whatever_the_description_says_later(
    shop, apply, api, monkeypatch
):
    monkeypatch.setenv("KEY", "shop-key-1")
    owner = "builder@example.com"
    workspace = {
        "organization": {"slug": "acme"},
        "members": [{"email": owner}],
        "servers": [{"slug": "shop", "openapi": f"{shop[0]}/openapi.json", "auth": "api_key"}],
        "connections": [{"slug": "mine", "server": "shop", "owner": owner, "api_key_env": "KEY"}],
    }
    exported = apply(workspace)
    assert exported["servers"][0].items() >= {"url": shop[0], "api_key_in": "query"}.items()
    later = shop[1].openapi() | {"servers": [{"url": api.url}], "components": {}}
    monkeypatch.setattr(shop[1], "openapi", lambda: later)
    assert apply(workspace) == exported
    context = make.context(Member.objects.get())
    record = call_tool(context, "shop_read", {"number": 7, "tags": ["a", "b c"]})
    assert result_value(record) == {"number": 7, "tags": ["a", "b c"], "known": True}
    assert api.requests == [] and len(ApiDescription.objects.get().left_out) == 3


def test_an_uploaded_description_travels_in_an_export_and_its_writes_ask(apply, builder):
    server = api_server(builder, url="https://api.example.com", new_tool_approval="destructive")
    set_description(builder, server, "", "{openapi: 3.0.0, paths: {/a: {get: {}, put: {}}}}")
    exported = apply({"organization": {"slug": "acme"}})
    server.delete()
    assert apply(exported) == exported
    approvals = Server.objects.get().tools.values_list("name", "approval")
    assert dict(approvals) == {"get_a": "none", "put_a": "required"}


@pytest.mark.peers
def test_gitea_is_called_through_its_own_swagger(builder, context, call):
    with gitea("ada", "pass:word-1") as origin:
        addresses = {"openapi": f"{origin}/swagger.v1.json", "url": f"{origin}/api/v1"}
        server = api_server(builder, auth="basic", **addresses)
        assert sync_server(server) and server.tools.count() > 400
        found = ApiDescription.objects.get()
        assert (found.left_out, found.proposes["url"]) == ([], server.url)
        make.connection(builder, server, "ada:pass:word-1")

        assert call("createCurrentUserRepo", body={"name": "notes"}).status == "succeeded"
        repo = {"owner": "ada", "repo": "notes"}
        for title in ("One", "Two"):
            call("issueCreateIssue", **repo, body={"title": title})
        first = call("issueListIssues", **repo, limit=1)
        assert len(result_value(first)) == 1 and '{"page": 2}' in first.summary
        file = save_artifact(builder, context.scope, "invoice.pdf", PDF)
        body = {"attachment": f"artifact:{file.pk}"}
        stored = result_value(call("issueCreateIssueAttachment", **repo, index=1, body=body))
        assert (stored["name"], stored["size"]) == ("invoice.pdf", len(PDF))
        assert "HTTP 404" in call("issueGetIssue", **repo, index=9).summary
        assert result_value(call("repoDelete", **repo)) == {"status": 204}
