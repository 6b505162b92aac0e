"""The rules, from the claims onward. tests/browser/test_sign_in.py meets a real provider."""

import pytest
from allauth.core.context import request_context
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from allauth.socialaccount.adapter import get_adapter
from allauth.socialaccount.helpers import complete_social_login
from django.core.management import CommandError, call_command
from django.test import Client

from accounts.audit import OPERATOR
from accounts.joining.invitations import invitation_link, invite
from accounts.members import add_member, change_member, set_team_members
from accounts.middleware import current_member
from accounts.models import Member, User
from accounts.sign_in.domains import claim_domain, set_team_claims
from accounts.sign_in.required_sign_on import require_single_sign_on
from core.errors import Refused
from tests.support import make
from tests.support.calls import call_tool
from tests.support.ports import free_port
from tests.support.sign_in import (
    PASSWORD,
    authenticator_code,
    configure_single_sign_on,
    is_signed_in,
    sign_in,
)

NEW = "new@example.com"


@pytest.fixture
def sign_on(db, settings, monkeypatch):
    """Signs on with these claims, and returns the answer with its `.user`."""

    def with_claims(email, environment=None, linking=None, **claims):
        nobody_there = f"http://127.0.0.1:{free_port()}"
        configure_single_sign_on(settings, monkeypatch, nobody_there, **environment or {})
        claims = {"sub": email, "email": email, "email_verified": True} | claims
        request = (linking or Client()).get("/accounts/login/").wsgi_request
        with request_context(request):
            provider = get_adapter().get_provider(request, "sso")
            login = provider.sociallogin_from_response(request, {"userinfo": claims})
            login.state = {"process": "connect" if linking else "login"}
            answer = complete_social_login(request, login)
        answer.user, answer.session = request.user, request.session
        return answer

    return with_claims


def test_a_member_signs_on_by_their_verified_address(builder, sign_on):
    assert sign_on("Builder@Example.com").user == builder.user


@pytest.mark.parametrize("verified", [False, "false", None])
def test_an_unverified_address_counts_for_nothing(builder, sign_on, verified):
    call_command("domain", "example.com")
    for email in (builder.email, NEW):
        assert "has not verified" in sign_on(email, email_verified=verified).text
    assert User.objects.count() == 1


def test_the_operator_may_trust_a_provider_that_does_not_say(builder, sign_on):
    answer = sign_on(builder.email, {"TRUST_EMAIL": "true"}, email_verified=None)
    assert answer.user == builder.user


def test_a_domain_lets_people_join_only_once_the_operator_verifies_it(admin, outsider, sign_on):
    claim_domain(outsider, outsider.organization, "example.com")
    assert "has not been invited" in sign_on(NEW).text
    call_command("domain", "@Example.com", "--organization", "acme")
    member = sign_on(NEW, name="Newcomer").user.memberships.get()
    assert (member.organization.slug, member.role, str(member)) == ("acme", "member", "Newcomer")
    for email in ("new@sub.example.com", "new@notexample.com"):
        assert sign_on(email).status_code == 403
    with pytest.raises(CommandError, match="belongs to acme"):
        call_command("domain", "example.com", "--organization", "elsewhere")


def test_a_domain_does_not_bring_a_deactivated_member_back(builder, sign_on):
    call_command("domain", "example.com")
    change_member(OPERATOR, builder, role="member", is_active=False)
    sign_on(builder.email)
    assert not Member.objects.active().exists()


def test_an_invited_person_is_led_to_their_invitation(admin, sign_on):
    invite(admin, admin.organization, NEW)
    assert "/invitations/" in sign_on(NEW).url


def test_teams_that_name_a_group_follow_the_claim(admin, builder, organization, sign_on):
    sales, other = (organization.teams.create(slug=name, name=name) for name in ("sales", "other"))
    set_team_claims(admin, sales, ["Sales"])
    set_team_members(admin, other, [builder])
    sign_on(builder.email, groups=["Sales", "other"])
    assert list(sales.members()) == [builder]
    sign_on(builder.email, groups="Sales engineers")
    assert (list(sales.members()), list(other.members())) == ([], [builder])


def test_an_address_that_passes_to_someone_new_does_not_bring_the_account(builder, sign_on):
    sign_on(builder.email, sub="first")
    assert "linked to another account" in sign_on(builder.email, sub="second").text


def test_signing_on_displaces_whoever_claimed_the_address_by_a_copied_link(outsider, sign_on):
    link = invitation_link(outsider, invite(outsider, outsider.organization, NEW))
    Client().post(link, {"password": PASSWORD})
    assert is_signed_in(sign_in(NEW))
    assert sign_on(NEW).user.email == NEW
    assert not is_signed_in(sign_in(NEW))


def test_a_provider_that_is_down_is_named(db, client, settings, monkeypatch):
    configure_single_sign_on(settings, monkeypatch, f"http://127.0.0.1:{free_port()}")
    assert "could not reach the identity provider" in client.post("/accounts/oidc/sso/login/").text


REQUIRED = "/admin/domains/required/"


def browser_of(signed_on):
    signed_on.session.save()
    client = Client()
    client.cookies["sessionid"] = signed_on.session.session_key
    return client


def test_an_admin_who_signed_on_can_shut_passwords_out(admin, builder, sign_on, signed_in):
    with_password, signed_on = signed_in(builder), browser_of(sign_on(admin.email))
    refusal = signed_in(admin).post(REQUIRED, {"required": "yes"}, follow=True)
    assert "First come in by single sign-on" in refusal.text
    assert is_signed_in(with_password)

    signed_on.post(REQUIRED, {"required": "yes"})
    page = with_password.get("/agents/")
    assert page.status_code == 403
    assert "Acme requires single sign-on" in page.text
    assert "Continue with single sign-on" in page.text
    assert (
        with_password.post("/tokens/", {"name": "A", "scope": "api", "days": 1}).status_code == 409
    )
    assert not builder.tokens.exists()
    assert current_member(builder.user, with_password.session) is None
    assert is_signed_in(browser_of(sign_on(builder.email)))

    signed_on.post(REQUIRED, {"required": "no"})
    assert is_signed_in(with_password)


def test_a_password_opens_other_organizations_and_nothing_through_them(
    admin, builder, outsider, sign_on, signed_in, model, crm
):
    sign_on(admin.email)
    elsewhere = add_member(OPERATOR, outsider.organization, builder.email)
    chat = make.chat(builder, make.agent(builder)).conversation
    agent = make.agent(elsewhere, name="Other")
    make.connection(builder, crm)
    call_tool(make.context(builder), "crm_delete_contact", {"id": "1"})
    require_single_sign_on(admin, admin.organization, True)
    client, there = signed_in(builder), {"_organization": str(elsewhere.organization_id)}
    assert "Go to Elsewhere" in client.get("/").text
    assert client.get("/", there).status_code == 200
    client.cookies["tab_organization"] = there["_organization"]
    assert client.get(f"/chat/{chat.pk}/").status_code == 404
    copy = client.post(f"/agents/{agent.slug}/duplicate/", there | {"organization": "acme"})
    assert copy.status_code == 409
    assert not client.get("/approvals/", there).context["elsewhere"]
    assert browser_of(sign_on(builder.email)).get("/approvals/", there).context["elsewhere"]


def test_a_second_factor_after_signing_on_keeps_the_way_in(admin, sign_on):
    TOTP.activate(admin.user, secret := generate_totp_secret())
    halfway = sign_on(admin.email)
    require_single_sign_on(admin, admin.organization, True)
    client = browser_of(halfway)
    assert not is_signed_in(client)
    client.post(halfway.url, {"code": authenticator_code(secret)})
    assert is_signed_in(client)


def test_an_invitation_asks_for_no_password_that_would_not_work(admin, sign_on, client):
    sign_on(admin.email)
    require_single_sign_on(admin, admin.organization, True)
    page = client.get(invitation_link(admin, invite(admin, admin.organization, NEW))).text
    assert "Continue with single sign-on" in page and 'type="password"' not in page


def test_a_password_cannot_link_a_strangers_account_to_get_in(admin, builder, sign_on, signed_in):
    sign_on(admin.email)
    require_single_sign_on(admin, admin.organization, True)
    answer = sign_on("someone@example.net", linking=signed_in(builder))
    assert f"whose verified address is {builder.email}" in answer.text
    assert not builder.user.socialaccount_set.exists()


def test_it_cannot_be_required_without_a_provider(admin):
    with pytest.raises(Refused, match="PINKFISH_OIDC_ISSUER"):
        require_single_sign_on(admin, admin.organization, True)
