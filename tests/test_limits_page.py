"""docs/users/limits.md against the source."""

import ast
import re
from datetime import timedelta
from functools import reduce
from importlib import import_module

from django.conf import settings

from tests.support.limits import CONSTANTS
from tests.support.manual import PACKAGES, ROOT

PAGE = ROOT / "docs/users/limits.md"
UNITS = {"MB": 10**6, "MiB": 2**20, "min": 60, "h": 3600, "day": 86_400, "days": 86_400}
QUANTITY = re.compile(rf"(\d+/[smh])|(\d+(?:,\d{{3}})*(?:\.\d+)?)(?: ({'|'.join(UNITS)})\b)?")
LIMIT_NAME = re.compile(r"MAX_\w+|TIME_TO_\w+|\w*LIFETIME")

# Named like limits, but no input runs into them.
NOT_LIMITS = {
    "How much of a hint, a label or another's error is quoted": """
        agents.chat.panel.MAX_STARTERS agents.editor.tools_tab.MAX_SHOWN_DESCRIPTION
        agents.gallery.views.MAX_MISSING_NAMED agents.llm.failures.MAX_DETAIL_CHARACTERS
        workflows.editor.palette.MAX_DESCRIPTION workflows.editor.palette.MAX_FIELDS
        workflows.editor.report.MAX_FAULTS_SHOWN workflows.definition.MAX_FAULTS_NAMED
        workflows.step_records.MAX_REASON_LENGTH connections.client.endpoint.MAX_QUOTE_LENGTH
        core.schemas.forms.MAX_MESSAGE_LENGTH tools.calls.arguments.MAX_MESSAGE_LENGTH
        tools.discovery.capabilities.MAX_HINTED_NAMES tools.resources.access.MAX_NAMED_IN_ERRORS
        tools.embedded.sandbox.segment.MAX_ERROR_CHARACTERS triggers.slack.kind.MAX_NAME_LENGTH
        tools.resources.views.records.MAX_NOTES_SHOWN triggers.chat_apps.people.MAX_NAME_LENGTH
        triggers.app_events.polling.MAX_PROBLEM_CHARACTERS triggers.slack.blocks.MAX_OPTION_TEXT
        gateway.own_tools.MAX_SERVERS_NAMED
        accounts.outside_callers.MAX_NAME_LENGTH triggers.teams.kind.MAX_NAME_LENGTH
        triggers.a2a.message_parts.MAX_FAULT_LENGTH triggers.a2a.json_rpc.MAX_ERROR_LENGTH
    """,
    "Batches and buffers": """
        core.schemas.validation.MAX_FAULTS approvals.emails.MAX_PER_SWEEP
        connections.client.transport.MAX_BACKGROUND_TASKS
        triggers.firing.outside_approvers.MAX_MAILS_A_SWEEP
    """,
    "Layout": """
        tools.files.writing.workbooks.MAX_COLUMN_WIDTH
        triggers.chat_apps.markdown.MAX_COLUMN_PADDING
    """,
    "Ranking": """
        tools.discovery.ranking.vectors.MAX_PROMOTED
        tools.discovery.ranking.vectors.MAX_TRACE_LENGTH
        tools.discovery.learning.MAX_RECENT
    """,
    "Caches": """
        core.db.sqlite.base.MAX_IDLE_CONNECTIONS tools.files.reading.MAX_CACHED_CHARACTERS
        tools.discovery.tool_index.MAX_SERVER_SETS_IN_MEMORY
        tools.discovery.live_index.MAX_ORGANIZATIONS_IN_MEMORY
    """,
}


def figures_by_row():
    """The figures in the Limit column, by the first cell of their row."""
    rows = re.findall(r"^\| (.+?) \| (.+?) \| .+ \|$", PAGE.read_text(), re.MULTILINE)
    figures = [(label, list(QUANTITY.finditer(limit))) for label, limit in rows]
    return [(label, found) for label, found in figures if found]


def value_of(name):
    """Of `module.CONSTANT`, `module.Model.field` or `settings.NAME`. A duration is in seconds."""
    module, path = re.fullmatch(r"([a-z0-9_.]+?)\.([A-Z].*)", name).groups()
    holder = settings if module == "settings" else import_module(module)
    value = reduce(getattr, path.split("."), holder)
    value = value.field.max_length if hasattr(value, "field") else value
    value = timedelta(days=value) if name.endswith("_DAYS") else value
    return value.total_seconds() if isinstance(value, timedelta) else value


def limits_in_source():
    for path in (each for package in PACKAGES for each in (ROOT / package).rglob("*.py")):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        module = "settings" if module.startswith("pinkfish.settings") else module
        for statement in ast.parse(path.read_text()).body:
            if isinstance(statement, ast.Assign | ast.AnnAssign):
                for node in ast.walk(statement):
                    is_set = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
                    if is_set and LIMIT_NAME.fullmatch(node.id):
                        yield f"{module}.{node.id}"


def test_each_figure_on_the_page_is_that_of_its_constant():
    rows, wrong = figures_by_row(), {}
    assert sorted(label for label, _ in rows) == sorted(CONSTANTS)
    for label, figures in rows:
        for name, figure in zip(CONSTANTS[label].split(), figures, strict=True):
            rate, number, unit = figure.groups()
            written = rate or float(number.replace(",", "")) * UNITS.get(unit, 1)
            if written != value_of(name):
                wrong[name] = f"The page says {figure[0]}, and the source {value_of(name)}."
    assert wrong == {}


def test_each_limit_in_the_source_is_on_the_page():
    on_page = {name for names in CONSTANTS.values() for name in names.split()}
    others = {name for names in NOT_LIMITS.values() for name in names.split()}
    in_source = set(limits_in_source())
    assert in_source - on_page - others == set(), "Give each a row on the page, and a test."
    assert others - in_source == set()
