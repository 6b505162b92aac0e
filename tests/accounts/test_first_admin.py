import time

from django.test import Client

from accounts.joining.first_admin import setup_link
from accounts.models import Member, Organization
from tests.support.sign_in import PASSWORD, is_signed_in, sign_in

FIRST = {"organization": "Acme Inc", "email": "Admin@Example.com", "password": PASSWORD}


def test_the_setup_link_makes_the_first_admin_once(db, client):
    assert "Open the set-up link" in client.get("/accounts/login/").text
    link = setup_link()
    client.post(link, FIRST)
    admin = Member.objects.get()
    assert (admin.email, admin.role) == ("admin@example.com", "admin")
    assert admin.organization.slug == "acme-inc"
    assert is_signed_in(client)
    assert setup_link() is None
    assert Client().post(link, FIRST | {"email": "late@example.com"}).status_code == 404


def test_setup_needs_the_printed_link_within_a_day(db, client, monkeypatch):
    link, now = setup_link(), time.time()
    assert client.post("/setup/guess/", FIRST).status_code == 404
    monkeypatch.setattr(time, "time", lambda: now + 86_500)
    assert client.post(link, FIRST).status_code == 404
    assert not Member.objects.exists()


def test_a_weak_password_is_refused_and_the_link_lives_on(db, client):
    page = client.post(setup_link(), FIRST | {"password": "password123"})
    assert "too common" in page.text and 'value="Acme Inc"' in page.text
    assert setup_link()


def test_after_apply_the_link_signs_in_one_of_its_admins(admin, builder, client):
    link = setup_link()
    page = client.post(link, {"email": builder.email, "password": PASSWORD})
    assert "Enter the address of an admin: admin@example.com" in page.text
    client.post(link, {"email": admin.email, "password": PASSWORD})
    assert is_signed_in(sign_in(admin.email))
    assert Organization.objects.count() == 1
