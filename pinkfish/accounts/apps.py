from django.apps import AppConfig
from django.db.models.signals import post_migrate


class AccountsConfig(AppConfig):
    name = "pinkfish.accounts"

    def ready(self) -> None:
        from pinkfish.accounts import deactivation, identity  # noqa: F401

        post_migrate.connect(deactivation.revoke_after_upgrade, sender=self)
