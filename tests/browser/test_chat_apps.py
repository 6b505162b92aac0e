import re
from zipfile import ZipFile

from playwright.sync_api import expect

from approvals.models import Pause
from tests.support import make
from tests.support.model_server import say
from tests.support.slack import BOT_TOKEN, SIGNING_SECRET, Slack
from tests.support.teams import APP, SECRETS, TENANT, Teams
from tests.support.waiting import wait_until


def test_admin_installs_the_shared_bots(open_page, admin, settings):
    with Slack().running(settings):
        page = open_page(admin, "/admin/chat-apps/")
        page.get_by_role("link", name="Set up Slack").click()
        page.get_by_text("Show the manifest").click()
        expect(page.get_by_text('"socket_mode_enabled": false')).to_be_visible()
        page.get_by_label("Bot token").fill(BOT_TOKEN)
        page.get_by_label("Signing secret").fill(SIGNING_SECRET)
        page.get_by_role("button", name="Save and test").click()
        expect(page.get_by_text("The bot is connected to “Acme”.")).to_be_visible()

    with Teams().running(settings):
        page.locator(".back").click()
        page.get_by_role("link", name="Set up Teams").click()
        page.get_by_label("App ID").fill(APP)
        page.get_by_label("Tenant ID").fill(TENANT)
        page.get_by_label("Client secret").fill(SECRETS["client_secret"])
        page.get_by_role("button", name="Save and test").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download app package").click()
        assert "manifest.json" in ZipFile(download.value.path()).namelist()


def test_member_links_their_account_and_allows_a_replier(
    open_page, admin, builder, model, settings
):
    make.agent(builder)
    with Slack().running(settings) as slack:
        slack.install_shared(admin)
        del slack.users["UBUILDER"]["is_email_confirmed"]
        slack.say("builder", "Hello")
        page = open_page(builder, re.search(r"/accounts/[^|]+", wait_until(slack.texts)[0])[0])
        page.get_by_role("button", name="Link account").dblclick()
        expect(page.get_by_text("builder in Acme acts as you")).to_be_visible()

        model.script(say("One."), say("Two."))
        root = slack.mention("builder", "Hello")
        slack.mention("visitor", "And my deals?", root)
        wait_until(Pause.objects.exists)
        page = open_page(builder, "/approvals/")
        expect(page.get_by_text("Let visitor@example.com reply in a Slack thread")).to_be_visible()
        page.get_by_role("button", name="Approve", exact=True).click()
        wait_until(lambda: "Two." in slack.texts())
