from datetime import date

import pytest
from allauth.mfa.models import Authenticator
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from django.core.management import call_command
from django.test import Client
from django.utils import timezone

from accounts.audit import OPERATOR
from accounts.joining.invitations import invitation_link, invite, mail_invitation, revoke_invitation
from accounts.members import add_member, change_member
from accounts.models import AuditEntry, Level, Member
from accounts.models.invitations import Invitation
from accounts.sharing import share
from accounts.sign_in.email_ownership import is_unconfirmed
from accounts.tokens import issue_token
from connections.narrow_shares import share_narrowly
from core.errors import Refused
from tests.support import make, triggers
from tests.support.sign_in import (
    OTHER_PASSWORD,
    PASSWORD,
    give_password,
    is_signed_in,
    link_in,
    sign_in,
)

NEW = "new@example.com"


def copied(admin, email=NEW, role="member"):
    return invitation_link(admin, invite(admin, admin.organization, email, role))


def accept(link, password=PASSWORD):
    client = Client()
    client.post(link, {"password": password})
    return client


def test_a_copied_link_lets_a_new_person_in_once(admin):
    link = copied(admin, " New@Example.COM\n", "admin")
    assert "Join Acme" in Client().get(link).text
    assert is_signed_in(accept(link))
    assert Member.objects.get(user__email=NEW).role == "admin"
    assert not is_signed_in(accept(link, OTHER_PASSWORD))
    assert is_signed_in(sign_in("NEW@example.com"))


def test_a_member_made_by_apply_gets_in_by_a_copied_link_and_keeps_their_role(admin, teammate):
    assert is_signed_in(accept(copied(admin, teammate.email, "admin")))
    assert Member.objects.get(user__email=teammate.email).role == "member"


@pytest.mark.parametrize("end", ["revoked", "expired", "replaced", "inviter left"])
def test_a_link_ends_with_its_invitation(admin, end):
    link = copied(admin)
    {
        "revoked": lambda: revoke_invitation(admin, Invitation.objects.get()),
        "expired": lambda: Invitation.objects.update(expires_at=timezone.now()),
        "replaced": lambda: copied(admin),
        "inviter left": lambda: change_member(OPERATOR, admin, role="admin", is_active=False),
    }[end]()
    assert Client().post(link, {"password": PASSWORD}).status_code == 404
    assert Invitation.objects.earliest("created_at").state != "pending"


def test_only_its_admins_invite_to_an_organization(organization, builder, outsider):
    invitation = invite(OPERATOR, organization, NEW)
    for actor in (builder, outsider):
        with pytest.raises(Refused, match="Only an admin"):
            invite(actor, organization, NEW)
        for action in (invitation_link, mail_invitation, revoke_invitation):
            with pytest.raises(Refused, match="Only an admin"):
                action(actor, invitation)


def test_a_copied_link_cannot_be_reworded_into_a_mailed_one(admin):
    assert Client().get(copied(admin).replace(admin.pk.hex, "mail")).status_code == 404


def test_an_existing_user_accepts_by_signing_in(outsider, builder, teammate, signed_in, mailoutbox):
    give_password(builder)
    link = copied(outsider, builder.email)
    mail_invitation(outsider, Invitation.objects.get())
    for each in (link, link_in(mailoutbox[0])):
        assert "Sign in to accept" in Client().get(each).text
        assert not is_signed_in(accept(each, OTHER_PASSWORD))
    assert signed_in(teammate).post(link).status_code == 409
    assert builder.user.memberships.count() == 1
    sign_in(builder.email).post(link)
    assert builder.user.memberships.count() == 2


def test_a_copied_link_cannot_claim_a_member_of_another_organization(outsider, builder, mailoutbox):
    link = copied(outsider, builder.email)
    assert not is_signed_in(accept(link))
    Client().post(link, {"mail": ""})
    assert mailoutbox[0].to == [builder.email]
    assert is_signed_in(accept(link_in(mailoutbox[0])))


def test_a_copied_link_never_gives_an_admin_someones_connection(admin, builder, teammate, crm):
    connection = make.connection(builder, crm)
    share(builder, connection, teammate, Level.RUN)
    assert not is_signed_in(accept(copied(admin, builder.email)))
    assert not is_signed_in(accept(copied(admin, teammate.email)))
    share(builder, connection, admin, Level.RUN)
    assert is_signed_in(accept(copied(admin, teammate.email)))


def test_a_copied_link_never_gives_an_admin_a_narrow_share(admin, builder, teammate, crm):
    share_narrowly(builder, make.connection(builder, crm), teammate, until=date.max)
    assert not is_signed_in(accept(copied(admin, teammate.email)))


def test_a_password_set_by_a_copied_link_gains_no_membership_elsewhere(outsider, organization):
    accept(copied(outsider))
    with pytest.raises(Refused, match="has not confirmed the address"):
        add_member(OPERATOR, organization, NEW)


@pytest.mark.parametrize("way", ["mailed invitation", "password reset"])
def test_the_owner_of_an_address_displaces_whoever_claimed_it(outsider, admin, mailoutbox, way):
    impostor = accept(copied(outsider))
    claimed = Member.objects.get(user__email=NEW)
    issue_token(claimed, claimed, "Kept")
    channel = triggers.trigger(claimed, "agent_api", make.agent(claimed))
    TOTP.activate(claimed.user, generate_totp_secret())
    if way == "mailed invitation":
        mail_invitation(admin, invite(admin, admin.organization, NEW))
        accept(link_in(mailoutbox[0]), OTHER_PASSWORD)
    else:
        owner = Client()
        owner.post("/accounts/password/reset/", {"email": NEW})
        form = owner.get(link_in(mailoutbox[0])).url
        owner.post(form, {"password1": OTHER_PASSWORD, "password2": OTHER_PASSWORD})
        add_member(OPERATOR, admin.organization, NEW)
    assert not is_signed_in(impostor) and not is_signed_in(sign_in(NEW))
    assert not claimed.tokens.live() and not Authenticator.objects.exists()
    assert AuditEntry.objects.get(action="member.sign_in_replaced").target_id == str(claimed.pk)
    channel.refresh_from_db()
    assert (channel.state, channel.key_hash) == ("paused", "")
    assert is_signed_in(sign_in(NEW, OTHER_PASSWORD))


def test_confirming_an_address_needs_both_the_mail_and_the_sign_in(admin, signed_in, mailoutbox):
    client = accept(copied(admin))
    user = Member.objects.get(user__email=NEW).user
    client.post("/accounts/confirm/")
    for other in (Client(), signed_in(admin)):
        other.get(link_in(mailoutbox[0]))
    assert is_unconfirmed(user)
    client.get(link_in(mailoutbox[0]))
    assert not is_unconfirmed(user)


def test_without_email_url_mailing_says_so(admin, no_mail):
    with pytest.raises(Refused, match="no EMAIL_URL is set"):
        mail_invitation(admin, invite(admin, admin.organization, NEW))


def test_the_operators_link_sets_a_forgotten_password_but_keeps_the_second_factor(builder, capsys):
    give_password(builder)
    TOTP.activate(builder.user, generate_totp_secret())
    call_command("invite", builder.email)
    answer = Client().post(capsys.readouterr().out.strip(), {"password": OTHER_PASSWORD})
    builder.user.refresh_from_db()
    assert builder.user.check_password(OTHER_PASSWORD)
    assert answer.url == "/accounts/2fa/authenticate/"
