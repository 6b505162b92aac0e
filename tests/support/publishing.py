"""Publishing from the editor in a browser."""

from playwright.sync_api import expect


def publish(page, number):
    """Press Publish, confirm the review if one opens, and wait until version `number` is live."""
    live = page.locator("#publish-state").filter(has_text=f"Version {number} is live")
    confirm = page.locator("dialog[open] #review").get_by_role("button", name="Publish", exact=True)
    page.locator("#publish").click()
    expect(live.or_(confirm)).to_be_visible()
    if confirm.is_visible():
        confirm.click()
    expect(live).to_be_visible()
    expect(confirm).to_be_hidden()
