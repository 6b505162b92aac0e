from datetime import timedelta

import jwt as pyjwt
import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from accounts.audit import OPERATOR
from accounts.members import add_member, change_member
from accounts.models import AuditEntry
from accounts.models.tokens import Token
from accounts.tokens import (
    InvalidToken,
    WrongScope,
    authenticate,
    issue_token,
    parse_bearer,
    revoke_token,
)
from core.errors import Refused


def test_a_token_in_use_costs_one_query(builder, django_assert_num_queries):
    _, jwt = issue_token(builder, builder, "Laptop")
    assert authenticate(jwt, ["gateway"]).last_used_at
    with django_assert_num_queries(1):
        member = authenticate(parse_bearer(f"bearer  {jwt}\n"), ["gateway"]).member
        assert (member.email, member.organization.slug) == ("builder@example.com", "acme")


def test_revoking_holds_from_the_next_request(builder):
    token, jwt = issue_token(builder, builder, "Laptop")
    authenticate(jwt, ["gateway"])
    revoke_token(builder, token)
    with pytest.raises(InvalidToken, match="revoked"):
        authenticate(jwt, ["gateway"])
    entries = AuditEntry.objects.filter(target="Laptop")
    assert [each.action for each in entries] == ["token.revoked", "token.issued"]


def test_deactivating_its_member_stops_a_token(builder):
    _, jwt = issue_token(builder, builder, "Laptop")
    change_member(OPERATOR, builder, role="member", is_active=False)
    with pytest.raises(InvalidToken, match="deactivated"):
        authenticate(jwt, ["gateway"])


def test_a_token_expires(builder):
    _, jwt = issue_token(builder, builder, "Laptop", days=1)
    Token.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    with pytest.raises(InvalidToken, match="expired"):
        authenticate(jwt, ["gateway"])


def test_a_token_opens_only_its_scope(builder):
    with pytest.raises(WrongScope, match="needs a token of scope api"):
        authenticate(issue_token(builder, builder, "Laptop")[1], ["api"])


def test_only_a_jwt_that_this_install_signed_is_a_token(builder):
    claims = {"jti": str(issue_token(builder, builder, "Laptop")[0].pk)}
    others = [pyjwt.encode(claims, "k" * 32), pyjwt.encode(claims, None, "none")]
    for jwt in ["", "a.b.c", "é", "x" * 10_000, *others]:
        with pytest.raises(InvalidToken):
            authenticate(jwt, ["gateway"])


def test_an_admin_can_revoke_a_members_token_but_not_make_one(admin, builder, teammate, outsider):
    with pytest.raises(Refused, match="only for yourself"):
        issue_token(admin, builder, "Borrowed")
    token, _ = issue_token(builder, builder, "Laptop")
    for other in (teammate, outsider):
        with pytest.raises(Refused):
            revoke_token(other, token)
    revoke_token(admin, token)
    assert token.revoked_at


def test_the_command_prints_the_jwt_and_nothing_else(builder, capsys):
    call_command("token", "Builder@Example.com", "--scope", "api")
    printed = capsys.readouterr()
    (jwt,) = printed.out.splitlines()
    assert (authenticate(jwt, ["api"]).member, printed.err) == (builder, "")


def test_the_command_asks_which_organization_when_there_are_several(builder, outsider, capsys):
    there = add_member(OPERATOR, outsider.organization, builder.email)
    with pytest.raises(CommandError, match="one of: acme, elsewhere"):
        call_command("token", builder.email)
    with pytest.raises(CommandError, match="not a member of any"):
        call_command("token", "nobody@example.com")
    call_command("token", builder.email, "--organization", "elsewhere")
    assert authenticate(capsys.readouterr().out.strip(), ["gateway"]).member == there
