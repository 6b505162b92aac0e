import csv
import io

from accounts.audit import audit
from accounts.models import Level
from accounts.sharing import share
from approvals.models import Pause
from connections.models.connection import NarrowShare
from pinkfish.console import audit_log
from runs.models import Run
from tests.pinkfish.console.scene import SECRET, furnish
from tests.support import make


def shares(console, query=""):
    rows = console.get(f"/admin/sharing/?{query}").context["rows"]
    return {target.name: lines for target, _, lines in rows}


def test_revoking_a_share_first_lists_what_it_breaks(console, builder, teammate, crm):
    connection = make.connection(builder, crm)
    share(builder, connection, teammate, Level.RUN)
    make.agent(builder, crm, pin=connection)
    [line] = shares(console, "kind=connection")[connection.name]
    assert (line.who, line.terms) == (teammate.email, "Run")
    assert "Sales Assistant" in console.get(line.revoke_url).text
    assert connection.allows(teammate)
    console.post(line.revoke_url)
    assert not connection.allows(teammate)


def test_the_overview_shows_what_one_member_can_use_narrow_shares_too(
    console, builder, teammate, crm
):
    make.agent(builder, name="Private", shared=False)
    connection = make.connection(builder, crm)
    NarrowShare.objects.create(connection=connection, member=teammate, until="2099-01-01")
    usable = shares(console, f"member={teammate.pk}")
    assert set(usable) == {"CRM", connection.name}
    [line] = usable[connection.name]
    assert line.terms == "Run, until 2099-01-01"
    console.get(line.revoke_url)
    assert NarrowShare.objects.exists()
    console.post(line.revoke_url)
    assert not NarrowShare.objects.exists()


def test_the_front_page_outlines_what_needs_attention(console, admin, upstream):
    assert "Nothing needs attention" in console.get("/admin/").text
    furnish(admin, "local", upstream)
    private = {"organization": admin.organization, "title": "Outline"}
    Run.objects.create(run_as=admin, status="failed", error=SECRET, input=[SECRET], **private)
    Pause.objects.create(member=admin, kind="approval", details={"arguments": SECRET}, **private)
    page = console.get("/admin/")
    assert {each.title: each.count for each in page.context["concerns"]} == {
        "Broken pins": 1,
        "Connections to renew": 1,
        "Servers that fail to list": 1,
        "Failed runs": 1,
        "Waiting approvals": 1,
        "Things to hand over": 1,
        "Budgets at 80% or more": 1,
        "Models that budgets cannot count": 1,
    }
    assert SECRET not in page.text


def test_the_export_has_what_the_filter_shows_and_its_cells_stay_text(
    console, organization, outsider, monkeypatch
):
    monkeypatch.setattr(audit_log, "ROWS_PER_BATCH", 2)
    for actor in ("=1+1", " @sum", 'Zoë, "quoted"\nname'):
        audit(actor, "noted", organization)
    audit(outsider, "noted", outsider.organization)
    response = console.get("/admin/audit/export/?action=organization.noted")
    rows = csv.DictReader(io.StringIO(b"".join(response.streaming_content).decode("utf-8-sig")))
    assert [row["actor"] for row in rows] == ['Zoë, "quoted"\nname', "' @sum", "'=1+1"]
