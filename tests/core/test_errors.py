import importlib
import tomllib
from pathlib import Path

from core import errors

ROOT = Path(__file__).parents[2]
FAMILIES = {errors.Refused, errors.InvalidInput, errors.OperationFailed, errors.ControlFlow}


def exceptions_of_the_project():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["importlinter"]["root_packages"]
    for package in packages:
        for path in (ROOT / package).rglob("*.py"):
            if "class " in path.read_text():
                parts = path.relative_to(ROOT).with_suffix("").parts
                importlib.import_module(".".join(parts).removesuffix(".__init__"))
    found, unvisited = set(), [BaseException]
    while unvisited:
        subclasses = set(unvisited.pop().__subclasses__()) - found
        found |= subclasses
        unvisited += subclasses
    made_by_django = ("DoesNotExist", "MultipleObjectsReturned", "NotUpdated")
    return {
        each
        for each in found - {errors.PinkfishError}
        if each.__module__.partition(".")[0] in packages
        and not each.__name__.endswith(made_by_django)
    }


def test_every_exception_belongs_to_exactly_one_family_and_has_a_name_of_its_own():
    found = exceptions_of_the_project()

    assert found > FAMILIES == set(errors.PinkfishError.__subclasses__())
    assert [each for each in found if len(FAMILIES.intersection(each.__mro__)) != 1] == []
    names = [each.__name__ for each in found]
    assert [name for name in names if names.count(name) > 1] == []
