"""How much slower the editors' lists of tools are with 5,000 tools than with 50, in Chromium.

    python -m benchmarks.tools_tab

docs/operators/performance.md gives the method.
"""

import json
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable

from playwright.sync_api import Page, sync_playwright

from tests.support.install import Install

TIMINGS = 9
# By organization: its servers, and the tools of each.
SIZES = {"few": (1, 50), "one-server": (1, 5000), "many-servers": (100, 50)}
# Resolves once the element is there and a frame has been drawn.
DRAWN = """async (selector) => {
  while (!document.querySelector(selector)) await new Promise((go) => setTimeout(go, 1));
  await new Promise((go) => requestAnimationFrame(() => setTimeout(go)));
}"""


def store_tools() -> dict[str, str]:
    """Runs in `pinkfish shell`. Fills each organization, and returns its member's session."""
    from django.test import Client

    from accounts.models import Member
    from agents.models import Agent
    from tests.support.catalog import many_servers
    from tools.models import ServerTool

    sessions = {}
    for slug, size in SIZES.items():
        member, client = Member.objects.get(organization__slug=slug), Client()
        ticked = {f"server:{each.pk}": {} for each in many_servers(member, *size)}
        Agent.objects.filter(owner=member).update(tools=ticked)
        client.force_login(member.user)
        sessions[slug] = client.cookies["sessionid"].value
    field = {"type": "string", "description": "The value of one field of the record."}
    ServerTool.objects.update(
        title="Find a record by its fields",
        description="Finds the records whose fields have the values given, newest first. " * 3,
        input_schema={"type": "object", "properties": {f"field_{n}": field for n in range(6)}},
    )
    return sessions


def open_tools_tab(page: Page) -> float:
    began = time.perf_counter()
    page.goto("/agents/sales/tools/", wait_until="commit")
    page.evaluate(DRAWN, "[data-kind=server] .toolset")
    return time.perf_counter() - began


def open_tool_picker(page: Page) -> float:
    began = time.perf_counter()
    page.goto("/workflows/intake/", wait_until="commit")
    page.evaluate(DRAWN, "[data-focus=add-tool]")
    page.evaluate("document.querySelector('[data-focus=add-tool]').click()")
    page.evaluate(DRAWN, "[data-pick]")
    return time.perf_counter() - began


def compare(name: str, measure: Callable[[Page], float], pages: dict[str, Page]) -> None:
    # The sizes take turns, and the first round only warms up.
    rounds = [[measure(page) for page in pages.values()] for _ in range(TIMINGS + 1)][1:]
    few, *many = (1000 * statistics.median(each) for each in zip(*rounds, strict=True))
    ratios = " | ".join(f"{each:.0f} ms, ×{each / few:.2f}" for each in many)
    print(f"| {name} | {few:.0f} ms | {ratios} |")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Install(folder) as install:
        for slug in SIZES:
            owner = {"owner": f"{slug}@example.com"}
            install.apply(
                {
                    "organization": {"slug": slug},
                    "members": [{"email": owner["owner"], "role": "admin"}],
                    "agents": [{"slug": "sales", **owner}],
                    "workflows": [{"slug": "intake", "steps": [{"id": "a", "code": "1"}], **owner}],
                }
            )
        code = "import json, benchmarks.tools_tab as b; print(json.dumps(b.store_tools()))"
        sessions = json.loads(install.command("shell", "-v0", "-c", code).stdout)
        site = install.serve().ready().url
        with sync_playwright() as playwright:
            chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
            browser, pages = playwright.chromium.launch(executable_path=chromium), {}
            for slug, session in sessions.items():
                context = browser.new_context(base_url=site)
                context.add_cookies([{"name": "sessionid", "value": session, "url": site}])
                pages[slug] = context.new_page()
            print("| | 50 tools | 5,000 on one server | 5,000 on 100 servers |")
            print("| --- | --- | --- | --- |")
            compare("An agent's Tools tab", open_tools_tab, pages)
            compare("A workflow's Steps tab and “Call a tool”", open_tool_picker, pages)


if __name__ == "__main__":
    main()
