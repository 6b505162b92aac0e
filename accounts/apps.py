from django.apps import AppConfig
from django.db.models.signals import post_migrate


class AccountsConfig(AppConfig):
    name = "accounts"

    def ready(self) -> None:
        from accounts import deactivation
        from accounts.sign_in import email_ownership, open_pages, required_sign_on  # noqa: F401

        post_migrate.connect(deactivation.revoke_after_upgrade, sender=self)
