from playwright.sync_api import expect

from tests.support.model_server import call, say


def test_an_admin_adds_a_model_with_a_header_and_tests_it(open_page, admin, model_server):
    page = open_page(admin, "/admin/models/add/")
    page.get_by_label("Provider").select_option("azure")
    page.locator("[name=model]").fill("my-deployment")
    page.get_by_label("Extra headers").fill("x-team: hidden-value")
    page.get_by_role("button", name="Save and test").click()
    expect(page.get_by_text("needs your resource's endpoint")).to_be_visible()
    expect(page.get_by_text("Enter this again")).to_be_visible()
    assert "hidden-value" not in page.content()

    page.get_by_label("API key").fill(model_server.key)
    page.get_by_label("Base URL").fill(model_server.origin)
    page.get_by_label("Extra headers").fill("x-team: hidden-value")
    model_server.script(call("get_test_word"), say("OK"))
    page.get_by_role("button", name="Save and test").click()
    expect(page.get_by_text("The model works")).to_be_visible()
    expect(page.get_by_text("Stored: x-team")).to_be_visible()
    assert "hidden-value" not in page.content()
    assert model_server.requests[-1].headers["x-team"] == "hidden-value"
