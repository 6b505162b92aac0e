"""The upstream server. Prints its address, and serves until its input closes."""

import sys

from tests.support.upstream import ADDITIVE, Upstream

KEY = "builder-key"

if __name__ == "__main__":
    with Upstream(keys={KEY: "builder"}) as upstream:
        definition, echo = upstream.tools["echo"]
        as_write = definition | {"name": "write", "annotations": ADDITIVE}
        upstream.tools = {"echo": (definition, echo), "write": (as_write, echo)}
        print(upstream.url, flush=True)
        sys.stdin.read()
