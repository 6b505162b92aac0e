"""Short ways to make and run a workflow, through the product's own actions."""

import json
from datetime import timedelta

from django.db.models import F
from mcp_types import CallToolResult, TextContent

from accounts.models import Level
from accounts.sharing import share
from agents.versions import create_draft, publish_draft
from runs.lifecycle import sweep_runs
from runs.models import Run
from tests.support import make
from workflows.definition import parse_definition
from workflows.models import StepRecord, Workflow
from workflows.starting import start_workflow
from workflows.versions import bind_tools

COMPANY = {"company": {"type": "string"}}
LEAD = {"id": "lead", "tool": "crm_create_lead", "arguments": {"company": "{{ inputs.company }}"}}
WHOAMI = {"id": "who", "tool": "crm_whoami"}


def workflow(owner, *steps, name="New lead", pin=None, shared=True, **definition):
    """Published, and unless `shared` is false, runnable by the whole organization."""
    made = create_draft(owner, Workflow(organization=owner.organization, owner=owner, name=name))
    made.pins = {f"server:{pin.server_id}": str(pin.pk)} if pin else {}
    republish(owner, made, *steps, **definition)
    if shared:
        share(owner, made, owner.organization, Level.RUN)
    return made


def republish(editor, made, *steps, **definition):
    parsed = parse_definition({"steps": list(steps), **definition})
    made.content, made.bindings = parsed.to_json(), bind_tools(editor, parsed, made.bindings)
    made.save()
    return publish_draft(editor, made)


def run(member, made, inputs=None, **options):
    """A run of the published version, carried on until it ends or waits."""
    options = {"surface": "api"} | options
    return make.work(start_workflow(member, made.published, inputs or {}, **options))


def post(name, text=None, **keys):
    """A step that writes to the `ledger` fixture."""
    return {"id": name, "tool": "crm_post", "arguments": {"name": text or name}, **keys}


def each(*names):
    return {"for_each": f"{{{{ `{json.dumps(names)}` }}}}"}


def let_pass(waiting, **length):
    """Move every wait that much into the past, and carry the run on."""
    StepRecord.objects.update(wake_at=F("wake_at") - timedelta(**length))
    Run.objects.update(due_at=F("due_at") - timedelta(**length))
    sweep_runs()
    return make.work(waiting)


def tool_error(text="The ledger is closed."):
    return CallToolResult(content=[TextContent(text=text)], is_error=True)
