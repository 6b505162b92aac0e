import pytest
from django.urls import reverse

from accounts.members import add_member
from tests.support.oauth import approve, start


def test_the_way_back_leads_to_the_organization_where_the_sign_in_began(
    server, builder, outsider, signed_in
):
    add_member(outsider, outsider.organization, builder.email)
    browser = signed_in(builder)
    way_back = approve(start(browser, server))
    browser.post(reverse("accounts:switch", args=[outsider.organization_id]))
    assert browser.get(way_back, follow=True).wsgi_request.member == builder
    assert server.connections.get().owner == builder


@pytest.mark.parametrize("is_closed_here", [True, False])
def test_the_way_back_asks_for_single_sign_on_only_where_the_sign_in_began(
    server, builder, outsider, signed_in, is_closed_here
):
    add_member(outsider, outsider.organization, builder.email)
    browser = signed_in(builder)
    way_back = approve(start(browser, server))
    browser.post(reverse("accounts:switch", args=[outsider.organization_id]))
    closed = (builder if is_closed_here else outsider).organization
    closed.requires_single_sign_on = True
    closed.save()
    assert browser.get(way_back).status_code == (403 if is_closed_here else 302)
    assert server.connections.exists() != is_closed_here
