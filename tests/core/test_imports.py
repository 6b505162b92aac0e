import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest


@pytest.mark.parametrize("load", [import_module, __import__])
def test_threads_that_enter_a_library_by_different_modules_all_get_it_whole(
    tmp_path, monkeypatch, load
):
    name = f"library_{load.__name__}"
    (library := tmp_path / name).mkdir()
    # As in the MCP SDK, the package imports its modules in the one order that works.
    (library / "__init__.py").write_text("import time\ntime.sleep(0.1)\nfrom .client import NAME")
    (library / "client.py").write_text("NAME = 'whole'\nfrom .shared import COPY")
    (library / "shared.py").write_text("from .client import NAME\nCOPY = NAME")
    monkeypatch.syspath_prepend(tmp_path)
    with ThreadPoolExecutor() as pool:
        list(pool.map(load, [name, f"{name}.shared"]))
    assert sys.modules[name].NAME == "whole"
