from allauth import urls as allauth_urls
from allauth.mfa.models import Authenticator
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from cryptography.fernet import Fernet

from accounts.models import Organization, User
from accounts.sign_in.adapters import reseal_second_factors
from core.secrets import encryption_keys
from tests.support.sign_in import (
    PASSWORD,
    authenticator_code,
    give_password,
    is_signed_in,
    link_in,
    sign_in,
)

# The status and the page in which each path ends. A stranger gets the sign-in page for the rest,
# and a member the page that they asked for.
AS_A_STRANGER = {
    name: (200, name)
    for name in (
        *("inactive/", "signup/", "confirm-email/", "login/code/confirm/", "password/reset/"),
        *("password/reset/done/", "password/reset/key/done/", "3rdparty/login/cancelled/"),
    )
} | {"3rdparty/login/error/": (401, "3rdparty/login/error/")}
AS_A_MEMBER = {
    **dict.fromkeys(("login/", "login/code/confirm/", "signup/", "2fa/authenticate/"), (200, "/")),
    **dict.fromkeys(("3rdparty/signup/", "social/signup/"), (200, "/")),
    **dict.fromkeys(
        ("2fa/reauthenticate/", "2fa/totp/activate/", "2fa/recovery-codes/generate/"),
        (200, "reauthenticate/"),
    ),
    **{name: (403, name) for name in ("reauthenticate/code/", "reauthenticate/code/confirm/")},
    **{
        name: (404, name)
        for name in ("2fa/totp/deactivate/", "2fa/recovery-codes/", "2fa/recovery-codes/download/")
    },
    **dict.fromkeys(
        ("3rdparty/login/error/", "social/login/error/"), (401, "3rdparty/login/error/")
    ),
    "email/": (200, "profile/"),
    "password/set/": (200, "password/change/"),
    "social/connections/": (200, "3rdparty/"),
    "social/login/cancelled/": (200, "3rdparty/login/cancelled/"),
}


def test_an_address_signs_in_in_any_letter_case(builder):
    give_password(builder)
    assert is_signed_in(sign_in(" Builder@EXAMPLE.com "))
    assert not is_signed_in(sign_in(builder.email, "not the password"))


def test_guessing_locks_an_address_for_a_while(builder):
    give_password(builder)
    for attempt in range(5):
        sign_in(builder.email, f"guess {attempt}")
    assert not is_signed_in(sign_in(builder.email))


def test_every_page_of_allauth_opens_in_our_style(builder, client):
    def paths(patterns, prefix):
        for each in patterns:
            path = prefix + str(each.pattern)
            yield from paths(each.url_patterns, path) if hasattr(each, "url_patterns") else [path]

    give_password(builder)
    fixed = [path for path in paths(allauth_urls.urlpatterns, "/accounts/") if "<" not in path]
    assert len(fixed) > 20
    for visitor, usual, others in (
        (client, (200, "login/"), AS_A_STRANGER),
        (sign_in(builder.email), None, AS_A_MEMBER),
    ):
        for path in fixed:
            page, name = visitor.get(path, follow=True), path.removeprefix("/accounts/")
            reached = page.request["PATH_INFO"].removeprefix("/accounts/")
            assert (page.status_code, reached) == others.get(name, usual or (200, name)), path
            assert "core/base.css" in page.text, path


def test_nobody_signs_up_uninvited(db, client):
    page = client.post("/accounts/signup/", {"email": "new@example.com", "password1": PASSWORD})
    assert "By invitation only" in page.text
    assert not User.objects.exists()


def test_nobody_changes_their_address(builder):
    give_password(builder)
    change = {"email": "chief@example.com", "action_add": ""}
    sign_in(builder.email).post("/accounts/email/", change)
    assert not builder.user.emailaddress_set.filter(email="chief@example.com").exists()


def test_a_reset_link_points_at_the_public_address(builder, client, settings, mailoutbox):
    settings.PINKFISH_URL = "https://pinkfish.example.com"
    for email in ("nobody@example.com", "BUILDER@example.com"):
        page = client.post("/accounts/password/reset/", {"email": email}, follow=True)
        assert "If that address has an account" in page.text
    (message,) = mailoutbox
    assert link_in(message).startswith("https://pinkfish.example.com/accounts/password/reset/key/")


def test_without_email_url_the_reset_page_says_what_to_do(db, client, no_mail):
    page = client.get("/accounts/password/reset/").text
    assert "EMAIL_URL" in page and "pinkfish invite" in page


def test_a_second_factor_is_sealed_and_survives_key_rotation(builder, settings):
    give_password(builder)
    secret, new_key = generate_totp_secret(), Fernet.generate_key().decode()
    TOTP.activate(builder.user, secret)
    assert secret not in str(Authenticator.objects.get().data)
    settings.PINKFISH_ENCRYPTION_KEYS = [new_key, *encryption_keys()]
    reseal_second_factors()
    settings.PINKFISH_ENCRYPTION_KEYS = [new_key]
    client = sign_in(builder.email)
    assert not is_signed_in(client)
    client = sign_in(builder.email)
    client.post("/accounts/2fa/authenticate/", {"code": authenticator_code(secret)})
    assert is_signed_in(client)


def test_an_admin_starts_a_further_organization_and_switches_back(admin, signed_in):
    client = signed_in(admin)
    client.post("/organizations/new/", {"name": "Acme"})
    there = client.get("/accounts/profile/").wsgi_request.member
    assert (there.organization.slug, there.role) == ("acme-2", "admin")
    client.post(f"/organizations/{admin.organization_id}/switch/")
    assert client.get("/accounts/profile/").wsgi_request.member == admin


def test_a_member_neither_starts_an_organization_nor_enters_another(builder, outsider, signed_in):
    client = signed_in(builder)
    assert client.post("/organizations/new/", {"name": "Mine"}).status_code == 403
    assert client.post(f"/organizations/{outsider.organization_id}/switch/").status_code == 404
    assert Organization.objects.count() == 2
