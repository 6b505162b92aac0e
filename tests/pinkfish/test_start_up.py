import subprocess
import sys

LOADED_MODULES = "import django, sys; django.setup(); print(*sys.modules)"


def test_start_up_loads_no_library_that_only_a_search_a_script_or_a_file_needs():
    printed = subprocess.check_output([sys.executable, "-c", LOADED_MODULES], text=True)
    loaded = set(printed.split())
    assert "tools.discovery.provider" in loaded
    assert not loaded & {"numpy", "mcp_types", "onnxruntime", "pydantic_monty", "openpyxl", "docx"}
