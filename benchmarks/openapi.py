"""Importing GitHub's description, and finding its operations: python -m benchmarks.openapi

It gets the description with `npm`, unless it is given the path of a copy.
"""

import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Any

import django
from django.core.management import call_command

PACKAGE = "@octokit/openapi@24.0.0"
# Model-labelled, and written before any result was seen.
REQUESTS = {
    "open a bug report in a repository": "issues/create",
    "comment on an issue": "issues/create-comment",
    "merge this pull request": "pulls/merge",
    "which files does the pull request change": "pulls/list-files",
    "ask someone to review my pull request": "pulls/request-reviewers",
    "show the open pull requests of a repo": "pulls/list",
    "read a file from a repository": "repos/get-content",
    "commit a change to one file": "repos/create-or-update-file-contents",
    "what is the latest release": "repos/get-latest-release",
    "fork a repository": "repos/create-fork",
    "give a colleague access to the repository as a collaborator": "repos/add-collaborator",
    "compare two commits": "repos/compare-commits",
    "rerun the failed jobs of a workflow run": "actions/re-run-workflow-failed-jobs",
    "trigger a workflow manually": "actions/create-workflow-dispatch",
    "search for code": "search/code",
    "who am I signed in as": "users/get-authenticated",
    "list the members of an organization": "orgs/list-members",
    "put a label on an issue": "issues/add-labels",
    "star a repository": "activity/star-repo-for-authenticated-user",
    "list dependabot alerts in a repository": "dependabot/list-alerts-for-repo",
}


def download(folder: str) -> bytes:
    subprocess.run(["npm", "pack", "--silent", PACKAGE], cwd=folder, check=True)
    with tarfile.open(next(Path(folder).glob("*.tgz"))) as package:
        return package.extractfile("package/generated/api.github.com.json").read()  # type: ignore[union-attr]


def measure_import(content: bytes) -> Any:
    from accounts.audit import OPERATOR
    from accounts.members import add_member, create_organization
    from connections.models import ApiDescription, Server
    from connections.rest.importing import decode_description, set_description
    from connections.servers import add_server
    from tools.servers.sync import sync_server

    organization = create_organization(OPERATOR, "acme", "Acme")
    member = add_member(OPERATOR, organization, "builder@example.com")
    server = Server(organization=organization, owner=member, name="GitHub")
    started, before = time.perf_counter(), sum(os.times()[:4])
    set_description(member, add_server(member, server), "", decode_description(content))
    if not sync_server(server):
        raise SystemExit(server.sync_error)
    elapsed, used = time.perf_counter() - started, sum(os.times()[:4]) - before
    peaks = [resource.getrusage(each) for each in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    print(
        f"{len(content) / 1e6:.1f} MB, {server.tools.count()} tools in {elapsed:.1f} s "
        f"({used:.1f} s of CPU). Peak memory with the reading process: "
        f"{sum(each.ru_maxrss for each in peaks) * 1024 / 1e6:.0f} MB"
    )
    for each in ApiDescription.objects.get().left_out:
        print(f"  left out: {each['name']}. {each['cause']}")
    return member


def measure_discovery(member: Any) -> None:
    from core.stages import run_blocking
    from gateway.calls import gateway_context
    from tools.calls.call_path import call_tool
    from tools.discovery.live_index import embed_batch
    from tools.discovery.retrieval_model import embedder_loader

    def discover(request: str) -> list[str]:
        asked = call_tool(gateway_context(member), "capabilities_discover", {"request": request})
        return [each["name"] for each in run_blocking(asked).result.value["tools"]][:5]

    embedder = embedder_loader().wait()
    discover("the first request, which builds the index")
    while embedder and embed_batch(embedder):
        pass
    print(embedder_loader().status().message)
    found = {f"github_{wanted}": discover(request) for request, wanted in REQUESTS.items()}
    first = sum(names[:1] == [wanted] for wanted, names in found.items())
    missed = [wanted for wanted, names in found.items() if wanted not in names]
    print(f"Of {len(found)}: {first} first, {len(found) - len(missed)} in the first five")
    print("Missed:", *missed)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        content = Path(sys.argv[1]).read_bytes() if sys.argv[1:] else download(folder)
        os.environ.update(
            DJANGO_SETTINGS_MODULE="pinkfish.settings",
            PINKFISH_DATA_DIR=folder,
            DATABASE_URL="",
            REDIS_URL="",
        )
        django.setup()
        call_command("migrate", verbosity=0)
        measure_discovery(measure_import(content))


if __name__ == "__main__":
    main()
