import re

from accounts.models import AuditEntry
from agents.coworker import coworker_of
from agents.models import Budget, LanguageModel
from pinkfish.console.base import admin_url
from tests.support import make
from tests.support.model_server import say


def test_an_admin_sets_raises_and_lifts_a_budget_from_its_subjects_page(console, builder):
    agent = make.agent(builder)

    def budget_page():
        return re.search(r'href="([^"]+)"[^>]*>Budget<', console.get(admin_url(agent)).text)[1]

    assert f'"{agent.pk}" selected' in console.get(budget_page()).text
    for _ in range(2):
        again = console.post("/admin/budgets/add/", {"spender": agent.pk, "amount": "12.50"})
    assert "has a budget by now" in again.text
    assert "$0.00 of $12.50" in console.get("/admin/budgets/").text
    assert console.post(budget_page(), {"amount": "-1"}).status_code == 200
    console.post(budget_page(), {"amount": "0"})
    assert "Budget used up" in console.get("/admin/budgets/").text
    console.post(admin_url(Budget.objects.get(), "delete"))
    history = AuditEntry.objects.filter(action__startswith="budget", target_id=agent.pk)
    assert not Budget.objects.exists() and history.count() == 3


def test_coworker_can_have_a_budget_before_its_first_chat(console, builder, model):
    LanguageModel.objects.update(input_usd=1, output_usd=1)
    coworker = coworker_of(builder.organization_id)
    console.post("/admin/budgets/add/", {"spender": coworker.pk, "amount": "0"})
    assert "“Coworker” is used up" in make.chat(builder, coworker).error


def test_another_organizations_member_cannot_be_given_a_budget(console, outsider):
    console.post("/admin/budgets/add/", {"spender": outsider.pk, "amount": "0"})
    assert not Budget.objects.exists()


def test_a_new_budget_names_the_models_that_it_cannot_count(console, builder, model):
    model.script(say("Hello."))
    make.chat(builder, make.agent(builder))
    form = {"spender": builder.pk, "amount": "5"}
    page = console.post("/admin/budgets/add/", form, follow=True).text
    assert "It refuses turns on “Stand-in”" in page and "had no price" in page
    assert "Its price is unknown" in console.get("/admin/").text
