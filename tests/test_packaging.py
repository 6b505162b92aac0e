import tomllib
from importlib import metadata
from pathlib import Path

from django.conf import settings

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = {path.parent.name for path in ROOT.glob("*/__init__.py")} - {"tests", "benchmarks"}


def test_every_top_level_package_is_in_the_wheel_checked_and_logged():
    tools = PROJECT["tool"]
    assert set(tools["hatch"]["build"]["targets"]["wheel"]["packages"]) == PACKAGES
    assert set(tools["importlinter"]["root_packages"]) == PACKAGES
    assert set(tools["mypy"]["packages"]) == PACKAGES
    assert set(settings.LOGGING["loggers"]) >= PACKAGES


def test_no_installed_dependency_has_a_package_named_like_one_of_ours():
    # Each reading of `name` parses the distribution's metadata again.
    installed = [(each.name, each) for each in metadata.distributions()]
    owners = {
        (file.parts[0].partition(".")[0].lower(), name)
        for name, distribution in installed
        if name != PROJECT["project"]["name"]
        for file in distribution.files or ()
    }
    assert ("django", "Django") in owners
    assert {each for each in owners if each[0] in PACKAGES} == set()
