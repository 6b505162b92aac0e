from importlib import import_module
from pkgutil import iter_modules

from django.contrib.admin.apps import SimpleAdminConfig

from pinkfish import console


class ConsoleConfig(SimpleAdminConfig):
    """Without autodiscovery, so that no library's models reach the console."""

    default_site = "pinkfish.console.base.ConsoleSite"

    def ready(self) -> None:
        super().ready()
        for module in iter_modules(console.__path__, f"{console.__name__}."):
            import_module(module.name)
