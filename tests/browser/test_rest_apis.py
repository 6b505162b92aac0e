import json

from playwright.sync_api import expect

from connections.models import Server
from tests.support import make
from tests.support.calls import call_tool
from tests.support.rest_apis import described, recording


def test_an_uploaded_api_is_confirmed_connected_and_called(open_page, builder):
    with recording() as api:
        document = described(
            {"/orders": {"get": {"operationId": "orders"}}, "/old": {"$ref": "old.yaml"}},
            servers=[{"url": f"{api.url}/v1"}],
            components={"securitySchemes": {"a": {"type": "http", "scheme": "basic"}}},
        )
        page = open_page(builder, "/tools/new/")
        page.get_by_role("link", name="Add a REST API").click()
        page.get_by_label("Name", exact=True).fill("Shop")
        page.get_by_label("Its description").select_option("file")
        for content in ("<html>", json.dumps(document)):
            expect(page.get_by_text("This is not an OpenAPI")).to_have_count(
                int(content != "<html>"), timeout=30_000
            )
            file = {"name": "a.json", "mimeType": "text/plain", "buffer": content.encode()}
            page.get_by_label("File", exact=True).set_input_files(file)
            page.get_by_role("button", name="Continue").click()
        expect(page.get_by_label("Base address")).to_have_value(f"{api.url}/v1", timeout=30_000)
        expect(page.get_by_label("Token URL")).to_be_hidden()
        assert Server.objects.get().url == ""
        page.get_by_role("button", name="Confirm").click()
        page.get_by_role("button", name="Connect", exact=True).click()
        page.get_by_label("User name").fill("ada")
        page.get_by_label("Password").fill("secret")
        page.keyboard.press("Enter")
        expect(page.get_by_text("is connected.")).to_be_visible()
        expect(page.get_by_text("Listing the tools")).to_be_hidden(timeout=30_000)
        page.get_by_text("1 operation is left out").click()
        expect(page.get_by_text("old.yaml, which is not fetched")).to_be_visible()
        assert call_tool(make.context(builder), "shop_orders", {}).status == "succeeded"
        assert api.requests[0].headers["Authorization"] == "Basic YWRhOnNlY3JldA=="


def test_endpoints_are_described_in_a_form_and_can_be_changed(open_page, builder):
    page = open_page(builder, "/tools/apis/new/")
    page.get_by_label("Name", exact=True).fill("Shop")
    page.get_by_label("Its description").select_option("endpoints")
    page.get_by_label("Tool name").first.fill("get_order")
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_text("This field is required.")).to_be_visible()
    page.get_by_label("Path").first.fill("/orders/{id}")
    page.get_by_label("Query parameters").first.fill("expand, lang")
    page.get_by_role("button", name="Continue").dblclick()
    expect(page.get_by_label("Base address")).to_be_visible(timeout=30_000)
    tools = Server.objects.get().tools.filter(listed=True)
    assert list(tools.get().input_schema["properties"]) == ["id", "expand", "lang", "with_paging"]
    assert (
        "must first confirm"
        in call_tool(make.context(builder), "shop_get_order", {"id": "1"}).summary
    )

    page.goto("/tools/servers/shop/description/")
    page.get_by_label("Tool name").first.fill("read_order")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("button", name="Confirm the address")).to_be_visible(timeout=30_000)
    assert tools.get().name == "read_order"
