import pytest

from accounts.audit import OPERATOR
from accounts.members import add_member
from accounts.models import Level
from accounts.sharing import share, unshare
from agents.models import Agent, AgentTemplate, LanguageModel
from agents.versions import publish_draft
from tests.support import make
from tests.support.catalog import listed_server
from tests.support.model_server import call, say
from tools.servers.provider import server_key


@pytest.fixture
def mail(builder):
    return listed_server(builder, "Mail")


@pytest.fixture
def agent(builder, mail):
    """Uses two tools each of Mail and Drive, with a pin."""
    model = LanguageModel.objects.create(organization=builder.organization, slug="m", name="M")
    return make.agent(
        builder,
        mail,
        listed_server(builder, "Drive"),
        only=["read", "write"],
        pin=make.connection(builder, mail, name="Night shift"),
        description="Sells.",
        instructions="Be brief.",
        model=model,
    )


@pytest.fixture
def template(builder, agent, signed_in):
    signed_in(builder).post(f"/agents/{agent.slug}/template/")
    return AgentTemplate.objects.get()


def test_a_template_keeps_the_words_and_the_tool_names_and_nothing_else(template):
    kept = AgentTemplate.objects.values().get()
    for bookkeeping in ("id", "created_at", "organization_id", "author_id"):
        del kept[bookkeeping]
    assert kept == {
        "name": "Sales Assistant",
        "description": "Sells.",
        "instructions": "Be brief.",
        "output_schema": {},
        "tools": [
            {"kind": "server", "slug": "drive", "name": "Drive", "only": ["read", "write"]},
            {"kind": "server", "slug": "mail", "name": "Mail", "only": ["read", "write"]},
        ],
    }


def test_publishing_again_replaces_ones_own_template(builder, teammate, agent, template, signed_in):
    Agent.objects.update(instructions="Be kind.")
    share(builder, agent, teammate, Level.MANAGE)
    for member in (builder, teammate):
        signed_in(member).post(f"/agents/{agent.slug}/template/")
    template.refresh_from_db()
    assert (AgentTemplate.objects.count(), template.instructions) == (2, "Be kind.")


def test_a_clone_has_the_tools_its_maker_may_use_and_no_pin(
    builder, teammate, mail, template, signed_in
):
    unshare(builder, builder.servers.get(slug="drive"), builder.organization)
    page = signed_in(teammate).post(f"/templates/{template.pk}/clone/", follow=True)
    clone = teammate.agents.get()
    assert clone.tools == {server_key(mail): {"only": ["read", "write"]}}
    assert (clone.instructions, clone.model, clone.published) == ("Be brief.", None, None)
    assert not clone.allows(builder)
    assert "Not found here, so left out: the server “Drive”." in page.text


def test_the_gallery_belongs_to_one_organization(teammate, outsider, template, signed_in):
    assert "Sells." in signed_in(teammate).get("/templates/").text
    assert "Be brief." in signed_in(teammate).get(f"/templates/{template.pk}/").text
    client = signed_in(outsider)
    assert "Sells." not in client.get("/templates/").text
    assert client.get(f"/templates/{template.pk}/").status_code == 404
    for action in ("clone", "remove"):
        assert client.post(f"/templates/{template.pk}/{action}/").status_code == 404


def test_only_its_author_or_an_admin_removes_a_template(admin, teammate, template, signed_in):
    assert signed_in(teammate).post(f"/templates/{template.pk}/remove/").status_code == 409
    assert AgentTemplate.objects.exists()
    signed_in(admin).post(f"/templates/{template.pk}/remove/")
    assert not AgentTemplate.objects.exists()


def test_a_copied_pin_is_inert(builder, teammate, crm, upstream, model, signed_in):
    original = make.agent(builder, crm, pin=make.connection(builder, crm))
    share(builder, original, teammate, Level.MANAGE)
    make.connection(teammate, crm)
    signed_in(teammate).post(f"/agents/{original.slug}/duplicate/", {"name": "Mine"})
    duplicate = teammate.agents.get()
    publish_draft(teammate, duplicate)
    model.script(call("crm_whoami"), say("I could not."))

    run = make.chat(teammate, duplicate)

    assert "is no longer available" in run.calls().get().summary
    assert upstream.calls == []


def test_a_duplicate_in_another_organization_matches_by_slug_and_leaves_pins_behind(
    builder, outsider, agent, signed_in
):
    there = add_member(OPERATOR, outsider.organization, builder.email)
    post = listed_server(outsider, "Post", slug="mail", tools=["read"])
    listed_server(outsider, "Drive", shared=False)

    page = signed_in(builder).post(
        f"/agents/{agent.slug}/duplicate/",
        {"name": "Far", "organization": "elsewhere"},
        follow=True,
    )

    duplicate = there.agents.get()
    assert duplicate.tools == {server_key(post): {"only": ["read", "write"]}}
    assert (duplicate.organization, duplicate.model) == (outsider.organization, None)
    assert page.context["agent"] == duplicate
    assert "Not found here, so left out: the server “Drive”, write of “Post”." in page.text
    assert "Pins were not copied" in page.text


def test_nobody_duplicates_into_an_organization_they_are_not_active_in(
    builder, outsider, agent, signed_in
):
    there = add_member(OPERATOR, outsider.organization, builder.email)
    there.is_active = False
    there.save()
    form = {"name": "Far", "organization": "elsewhere"}
    assert signed_in(builder).post(f"/agents/{agent.slug}/duplicate/", form).status_code == 409
    assert Agent.objects.count() == 1
