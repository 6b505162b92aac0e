import pytest

from accounts.models import AuditEntry
from pinkfish.console.base import admin_url, site
from tests.pinkfish.console.scene import SECRET, admin_of, furnish, general_pages

POLICY = {
    "default-src 'self'",
    "img-src 'self' data:",
    "object-src 'none'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
}


def test_no_page_shows_a_secret_or_another_organization(console, admin, outsider, upstream):
    furnish(outsider, "foreign", upstream)
    _, pages = furnish(admin, "local", upstream)
    for url in [*general_pages(), *pages]:
        response = console.get(url)
        assert response.status_code == 200, url
        assert set(response["Content-Security-Policy"].split("; ")) == POLICY
        for hidden in (SECRET, "gAAAA", "foreign", "outsider@"):
            assert hidden not in response.text, url


def test_another_organizations_things_are_missing(console, outsider, upstream):
    things, pages = furnish(outsider, "foreign", upstream)
    posts = [admin_url(each, name) for each in things for name in admin_of(each).object_posts]
    entries = AuditEntry.objects.count()
    assert {console.get(url).status_code for url in pages} == {404}
    assert {console.post(url).status_code for url in pages + posts} == {404}
    for thing in things:
        ticked = {"index": 0, "action": "switch_off", "_selected_action": thing.pk}
        console.post(admin_of(thing).list_url, ticked)
    assert AuditEntry.objects.count() == entries


def test_only_the_admin_role_opens_the_console(admin, builder, signed_in, client, upstream):
    _, pages = furnish(admin, "local", upstream)
    builder.user.is_superuser = True
    builder.user.save()
    superuser, urls = signed_in(builder), [*general_pages(), *pages, "/admin/audit/export/"]
    assert {superuser.get(url).status_code for url in urls} == {403}
    assert {superuser.post(url).status_code for url in urls} == {403}
    assert {client.get(url).url.partition("?")[0] for url in urls} == {"/accounts/login/"}


def test_no_librarys_models_and_none_of_djangos_other_routes_are_there(console):
    packages = {model.__module__.partition(".")[0] for model in site._registry}
    assert not packages & {"django", "allauth", "guardian"}
    for route in ("autocomplete", "search", "login", "password_change", "r/1/1", "auth/group"):
        assert console.get(f"/admin/{route}/").status_code == 404


@pytest.mark.parametrize(
    "url",
    [
        "/admin/members/?user__password__startswith=a",
        "/admin/servers/?url__contains=key",
        "/admin/agents/?instructions__contains=a",
        "/admin/connections/?sealed_credentials__gte=g",
        "/admin/audit/export/?organization__name=Acme",
    ],
)
def test_a_list_takes_only_its_own_filters(console, url):
    assert console.get(url).status_code == 400


def test_a_filter_with_a_nul_is_a_bad_request(console):
    assert console.get("/admin/audit/", {"actor": "a\0b"}).status_code == 400


def test_a_list_takes_as_many_queries_for_more_rows(
    console, admin, upstream, django_assert_max_num_queries
):
    def queries(url):
        with django_assert_max_num_queries(60) as made:
            console.get(url)
        return len(made)

    furnish(admin, "one", upstream)
    few = {url: queries(url) for url in general_pages()}
    furnish(admin, "two", upstream)
    more = {url: queries(url) for url in general_pages()}
    assert {url for url in few if more[url] > few[url]} == set()
