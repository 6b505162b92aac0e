from typing import Any

import django.core.validators
from django.db import migrations, models

import core.secrets


def forget_default_size(apps: Any, schema_editor: Any) -> None:
    """128,000 was the form's default, not an admin's word. Ollama rarely runs that much."""
    stored = apps.get_model("agents", "LanguageModel").objects
    stored.filter(context_tokens=128_000).update(context_tokens=None)


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="languagemodel",
            name="sealed_headers",
            field=core.secrets.SealedField(blank=True, default="", editable=False),
        ),
        migrations.AlterField(
            model_name="languagemodel",
            name="context_tokens",
            field=models.PositiveIntegerField(
                blank=True,
                null=True,
                validators=[django.core.validators.MinValueValidator(2000)],
                verbose_name="context size, in tokens",
            ),
        ),
        migrations.AlterField(
            model_name="languagemodel",
            name="provider",
            field=models.CharField(
                choices=[
                    ("openai", "OpenAI"),
                    ("anthropic", "Anthropic"),
                    ("google", "Google"),
                    ("ollama", "Ollama"),
                    ("openrouter", "OpenRouter"),
                    ("deepseek", "DeepSeek"),
                    ("moonshot", "Moonshot (Kimi)"),
                    ("azure", "Azure OpenAI"),
                    ("openai-compatible", "OpenAI-compatible"),
                ],
                max_length=20,
            ),
        ),
        migrations.RunPython(forget_default_size),
    ]
