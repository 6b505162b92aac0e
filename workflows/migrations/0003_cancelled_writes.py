"""A write that was under way when its run failed was recorded as cancelled, though it went out.

A resume would make it again, so a person first says whether it happened.
"""

from typing import Any

from django.db import migrations


def put_in_doubt(apps: Any, schema_editor: Any) -> None:
    cut_off = apps.get_model("tools", "ToolCall").objects.filter(
        status="cancelled",
        repeatable=False,
        job__startswith="run.",
        summary__contains="It may or may not have taken effect",
    )
    failed = apps.get_model("workflows", "WorkflowRun").objects.filter(run__status="failed")
    for pk, job in list(cut_off.values_list("pk", "job")):
        if failed.filter(run=job.removeprefix("run.")).exists():
            cut_off.filter(pk=pk).update(status="unknown")


class Migration(migrations.Migration):
    dependencies = [("workflows", "0002_step_records"), ("tools", "0001_initial")]

    operations = [migrations.RunPython(put_in_doubt, migrations.RunPython.noop)]
