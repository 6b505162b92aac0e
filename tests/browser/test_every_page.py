"""Every page that the route walk finds, in Chromium. A new page is covered on arrival."""

import pytest
from django.test import Client
from django.urls import get_resolver

from accounts.joining.invitations import invitation_link
from approvals.models import Pause
from approvals.public_links import public_link
from tests.support import node
from tests.support.routes import addresses
from tests.support.scene import SLUG
from triggers.kinds import KINDS

WIDE, PHONE = {"width": 1440, "height": 900}, {"width": 375, "height": 800}
SERIOUS_FAULTS = """async (options) => {
  const { violations } = await axe.run({ resultTypes: ["violations"], preload: false, ...options });
  return violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .flatMap(({ id, nodes }) => nodes.map(({ target }) => `${id} at ${target}`));
}"""
# The scheme changes nothing but colours, and the width nothing but what is shown and what scrolls.
COLOUR_RULES = ["color-contrast", "link-in-text-block"]
WIDTH_RULES = ["button-name", "link-name", "scrollable-region-focusable"]


def whole_pages(client, paths):
    for path in paths:
        response = client.get(path)
        is_html = response.status_code == 200 and "text/html" in response["Content-Type"]
        if is_html and b"<html" in response.content:
            yield path


def find_faults(page, path):
    logged = []
    page.on("console", note := lambda message: logged.append(f"console: {message.text}"))
    page.set_viewport_size(WIDE)
    page.emulate_media(color_scheme="light", reduced_motion="reduce")
    page.goto(path)
    page.locator(".htmx-request").first.wait_for(state="detached")
    yield from page.evaluate(SERIOUS_FAULTS, {})
    page.emulate_media(color_scheme="dark")
    page.locator("html:not(.dark) .console").wait_for(state="detached")  # A script follows there.
    yield from (f"dark: {x}" for x in page.evaluate(SERIOUS_FAULTS, {"runOnly": COLOUR_RULES}))
    page.set_viewport_size(PHONE)
    yield from (f"phone: {x}" for x in page.evaluate(SERIOUS_FAULTS, {"runOnly": WIDTH_RULES}))
    if (width := page.evaluate("document.documentElement.scrollWidth")) > PHONE["width"]:
        yield f"phone: {width} px wide"
    page.remove_listener("console", note)
    # These are Chromium's hints for its password manager, which takes an API key for a password.
    yield from (line for line in logged if not line.startswith("console: [DOM] "))


@pytest.mark.timeout(900)
def test_every_page_is_accessible_logs_nothing_and_fits_a_phone(
    scene, open_page, signed_in, builder, admin
):
    Pause.objects.filter(kind="approval").update(allow_public_access=True)
    approval, invitation = Pause.objects.get(kind="approval"), admin.organization.invitations.get()
    paths = {path for path, _ in addresses(get_resolver().url_patterns)}
    paths |= {public_link(approval), invitation_link(admin, invitation)}
    paths |= {f"/triggers/new/{kind}/?agent={SLUG}" for kind in KINDS}
    faults, visited = [], {}
    for member in (None, builder, admin):
        client = signed_in(member) if member else Client()
        visited[member] = list(whole_pages(client, sorted(paths)))
        paths -= set(visited[member])
        page = open_page(member)
        page.add_init_script(path=node.package_file("axe-core/axe.min.js"))
        faults += [
            f"{path} {fault}" for path in visited[member] for fault in find_faults(page, path)
        ]
    assert not faults, "\n".join(faults)
    assert {"/accounts/login/", public_link(approval)} <= set(visited[None])
    assert "/agents/thing/" in visited[builder] and "/admin/" in visited[admin]
