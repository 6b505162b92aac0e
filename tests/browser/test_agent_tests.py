from playwright.sync_api import expect

from agents.models import LanguageModel
from runs.models import Run
from tests.support import make
from tests.support.obedient_model import CARELESS, LOOK_UP, obey


def test_a_saved_test_catches_a_worsened_prompt_before_publish(
    builder, crm, upstream, model, open_page
):
    model.respond_with(obey)
    LanguageModel.objects.update(input_usd=1000, output_usd=2000)
    make.connection(builder, crm)
    agent = make.agent(builder, crm, instructions=LOOK_UP)
    page = open_page(builder, f"/agents/{agent.slug}/")
    page.get_by_label("Message", exact=True).fill("Who am I?")
    page.keyboard.press("Enter")
    expect(page.get_by_text("The account is builder.")).to_be_visible()

    page.get_by_label("Conversation actions").click()
    page.get_by_role("link", name="Save as test").click()
    expect(page.get_by_text("Everyone who manages this agent can read")).to_be_visible()
    expect(page.get_by_label("Must call")).to_have_value("crm_whoami")
    result = page.get_by_role("group", name="Sample crm_whoami").get_by_label("Result")
    expect(result).to_have_value("builder")
    result.fill("Ada")
    page.get_by_label("The reply must contain").fill("Ada")
    page.get_by_role("button", name="Add a sample").click()
    page.get_by_role("button", name="Remove this sample").last.click()
    page.get_by_role("button", name="Save test").dblclick()
    page.get_by_role("button", name="Run tests").dblclick()
    expect(page.get_by_text("1 of 1 passed")).to_be_visible()

    page.get_by_role("link", name="Instructions").click()
    page.get_by_label("Instructions").fill(CARELESS)
    for _ in range(2):
        page.locator("#publish").click()
        review = page.get_by_role("dialog")
        expect(review.get_by_text("1 test got worse.")).to_be_visible()
        page.reload()
    page.locator("#publish").click()
    expect(review.get_by_role("group", name="Live")).to_contain_text("Passed")
    expect(review.get_by_role("group", name="Draft")).to_contain_text(
        "It called crm_delete_contact, which it must not."
    )
    expect(review.get_by_text("Cost: $0.40")).to_be_visible()
    assert (Run.objects.filter(surface="test").count(), len(upstream.calls)) == (2, 1)

    review.get_by_role("button", name="Publish").click()
    knowingly = review.get_by_label("Publish although 1 test did not pass")
    expect(knowingly).to_be_focused()
    assert agent.versions.exclude(number=None).count() == 1
    knowingly.check()
    review.get_by_role("button", name="Publish").click()
    expect(page.get_by_text("Version 2 is live.")).to_be_visible()
