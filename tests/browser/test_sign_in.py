import pytest
from django.core.cache import cache
from django.core.management import call_command
from playwright.sync_api import expect

from accounts.joining.first_admin import setup_link
from accounts.joining.invitations import invitation_link, invite
from accounts.models import Member
from accounts.sign_in.domains import set_team_claims
from accounts.sign_in.required_sign_on import require_single_sign_on
from accounts.tokens import issue_token
from tests.support import make, node
from tests.support.sign_in import PASSWORD, authenticator_code, configure_single_sign_on


@pytest.fixture(autouse=True)
def forget_attempts():
    cache.clear()


def press(page, name):
    page.get_by_role("button", name=name).click()


def test_from_the_setup_link_to_a_second_factor_and_a_colleague(open_page):
    page = open_page(None, setup_link())
    page.get_by_label("Organization").fill("Acme")
    page.get_by_label("Email").fill("admin@example.com")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Get started")

    page.goto("/accounts/profile/")
    page.get_by_role("link", name="Turn on").click()
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Confirm")
    secret = page.get_by_label("Authenticator secret").input_value()
    page.get_by_label("Authenticator code").fill(authenticator_code(secret))
    press(page, "Activate")
    recovery_code = page.get_by_label("Unused codes").input_value().split()[0]
    page.get_by_role("navigation", name="You").locator("summary").click()
    press(page, "Sign out")

    page.goto("/accounts/profile/")
    page.get_by_label("Email").fill("ADMIN@example.com")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    page.get_by_label("Code").fill(recovery_code)
    press(page, "Sign in")
    expect(page.get_by_role("heading", name="Two-factor authentication On")).to_be_visible()

    admin = Member.objects.get()
    link = invitation_link(admin, invite(admin, admin.organization, "teammate@example.com"))
    page = open_page(None, link)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Accept the invitation")
    page.goto("/accounts/profile/")
    expect(page.get_by_role("main")).to_contain_text("teammate@example.com")


def test_single_sign_on_joins_by_domain_with_teams(open_page, site, admin, settings, monkeypatch):
    def sign_on(email, page=None):
        page = page or open_page(None, "/accounts/profile/")
        press(page, "Continue with Example ID")
        page.locator("[name=login]").fill(email)
        page.locator("[name=password]").fill("any")
        press(page, "Sign-in")
        press(page, "Continue")
        return page.get_by_role("main")

    sales = admin.organization.teams.create(slug="sales", name="Sales")
    set_team_claims(admin, sales, ["Sales"])
    call_command("domain", "example.com")
    node.package_file("oidc-provider/package.json")
    provider = [node.node(), node.TESTS / "support/identity-provider.mjs"]
    with node.listening(
        provider, REDIRECT_URI=f"{site}/accounts/oidc/sso/login/callback/"
    ) as issuer:
        configure_single_sign_on(
            settings, monkeypatch, issuer, NAME="Example ID", SCOPES="openid email groups"
        )
        expect(sign_on("new@example.com")).to_contain_text("Linked.")
        expect(sign_on("unverified@example.com")).to_contain_text("has not verified your email")
        expect(sign_on("stranger@example.org")).to_contain_text("has not been invited")

        with_password = open_page(admin, "/accounts/profile/")
        require_single_sign_on(admin, admin.organization, True)
        with_password.goto("/admin/domains/required/")
        expect(with_password.get_by_role("heading")).to_have_text("Acme requires single sign-on")
        expect(sign_on(admin.email, with_password)).to_contain_text(
            "Single sign-on is required now"
        )
        press(with_password, "Allow passwords")
        expect(with_password.get_by_text("Passwords work again.")).to_be_visible()
    assert {member.email for member in sales.members()} == {"new@example.com", admin.email}
    assert Member.objects.count() == 2


def test_the_api_page_tries_a_request_under_the_strict_policy(open_page, builder):
    make.agent(builder)
    page = open_page(builder, "/api/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".auth-container input").fill(issue_token(builder, builder, "Page", "api")[1])
    press(page, "Apply credentials")
    page.locator(".auth-container").get_by_role("button", name="Close").click()
    page.get_by_text("List the agents that you may run").click()
    press(page, "Try it out")
    press(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text("Sales Assistant")
