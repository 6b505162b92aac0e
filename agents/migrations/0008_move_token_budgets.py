import uuid
from typing import Any

from django.db import migrations
from django.utils import timezone


def move_usage_and_budgets(apps: Any, schema_editor: Any) -> None:
    models, budgets, days = (
        apps.get_model("agents", name).objects for name in ("LanguageModel", "Budget", "DailyUsage")
    )
    this_month = timezone.now().date().replace(day=1)
    for model in models.all():
        own = {"organization_id": model.organization_id}
        months = dict(model.usage.values_list("month", "tokens"))
        for month, tokens in months.items():
            days.create(
                id=uuid.uuid4(),
                day=month,
                model=model.pk,
                model_name=model.name,
                charged_to=str(model.pk),
                is_known=False,
                tokens=tokens,
                **own,
            )
        if model.monthly_token_budget is not None:
            limit, spent = min(model.monthly_token_budget, 10**16), months.get(this_month, 0)
            budgets.create(id=model.pk, model=model, limit=limit, spent=spent, **own)


class Migration(migrations.Migration):
    dependencies = [("agents", "0007_budgets")]

    operations = [
        migrations.RunPython(move_usage_and_budgets),
        migrations.RemoveField(model_name="languagemodel", name="monthly_token_budget"),
        migrations.DeleteModel(name="ModelUsage"),
    ]
