"""A member whose profile has no `is_email_confirmed`."""

import re
from datetime import timedelta

import pytest

from accounts.members import add_member, change_member
from accounts.models import AuditEntry
from runs.models import Run
from tests.support.model_server import call, say
from triggers.chat_apps.models import ChatAccount


@pytest.fixture
def link(slack, shared, agent, model):
    del slack.users["UTEAMMATE"]["is_email_confirmed"]
    model.script(say("Hi."))
    slack.say("teammate", "Hello")
    return re.search(r"<(\S+)\|Sign in to Pinkfish", slack.texts()[0])[1]


def is_served(slack, name="teammate"):
    slack.say(name, "Hello")
    return Run.objects.exists()


def test_member_links_their_account_by_signing_in(slack, link, teammate, client, signed_in):
    assert client.post(link)["Location"].startswith("/accounts/login/")
    browser = signed_in(teammate)
    assert "teammate in Acme" in browser.get(link).text and not is_served(slack)
    for _ in range(2):
        assert "It is linked." in browser.post(link, follow=True).text
    assert is_served(slack) and Run.objects.get().run_as == teammate
    assert AuditEntry.objects.filter(action="chat_account.linked").count() == 1


@pytest.mark.parametrize("who", ["admin", "outsider"])
def test_link_works_for_nobody_else(link, signed_in, request, who):
    page = signed_in(request.getfixturevalue(who)).post(link)
    assert (page.status_code, ChatAccount.objects.count()) == (403, 0)


def test_link_is_for_the_bots_organization_whichever_is_open(link, teammate, outsider, signed_in):
    add_member(outsider, outsider.organization, teammate.email)
    browser = signed_in(teammate)
    browser.post(f"/organizations/{outsider.organization_id}/switch/")
    assert "acts as you in Acme" in browser.post(link, follow=True).text
    assert ChatAccount.objects.get().member == teammate


def test_old_or_altered_link_is_refused(link, teammate, signed_in, monkeypatch):
    assert "no longer works" in signed_in(teammate).post(f"{link[:-3]}/").text
    monkeypatch.setattr("triggers.chat_apps.people.OFFER_LASTS", timedelta(seconds=-1))
    assert "no longer works" in signed_in(teammate).post(link).text


def test_another_profile_with_the_same_address_is_not_linked(slack, link, teammate, signed_in):
    signed_in(teammate).post(link)
    slack.add_user("visitor", teammate.email, is_email_confirmed=None)
    assert not is_served(slack, "visitor")


def test_only_its_member_unlinks_it(slack, link, teammate, admin, signed_in):
    signed_in(teammate).post(link)
    unlink = f"/accounts/chat-apps/{ChatAccount.objects.get().pk}/unlink/"
    signed_in(admin).post(unlink)
    assert unlink in signed_in(teammate).get("/accounts/profile/").text
    signed_in(teammate).post(unlink)
    assert not is_served(slack)


def test_deactivation_ends_the_link_for_good(slack, link, teammate, admin, signed_in):
    signed_in(teammate).post(link)
    for is_active in (False, True):
        change_member(admin, teammate, role="member", is_active=is_active)
    assert not is_served(slack)


def test_dedicated_bots_owner_is_offered_the_link_when_they_click(
    slack, builder, crm_agent, account, model, signed_in
):
    del slack.users["UBUILDER"]["is_email_confirmed"]
    slack.install_dedicated(builder, crm_agent)
    model.script(call("crm_delete_contact", {"id": "7"}), say("Done."))
    slack.mention("builder", "Delete 7")
    slack.click("builder", slack.posted()[0], "Approve")
    signed_in(builder).post(slack.ephemerals[0][1].split()[-1])
    slack.click("builder", slack.posted()[0], "Approve")
    assert slack.texts()[-1] == "Done."
