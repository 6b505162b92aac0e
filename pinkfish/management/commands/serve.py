import os
from typing import Any

from daphne.server import twisted_loop
from django.conf import settings
from django.core.management.base import CommandError, CommandParser

from accounts.joining.first_admin import setup_link
from core.event_loop import adopt_loop, lend_loop
from pinkfish.demo.install import install_demo
from pinkfish.management.base import PinkfishCommand
from pinkfish.operations import workers
from pinkfish.operations.database import migrate, only_server
from pinkfish.operations.web import WebServer

EVERY_ADDRESS = ("0.0.0.0", "::")  # noqa: S104


class Command(PinkfishCommand):
    help = "Create the data folder and keys, migrate, and serve Pinkfish."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--demo", action="store_true", help="Add an example organization.")

    @only_server()
    def handle(self, *, host: str, port: int, demo: bool, **_: Any) -> None:
        # With two loops, every word and every gateway call would pass from thread to thread.
        adopt_loop(twisted_loop)
        migrate()
        workers.allow_open_files()
        passwords = install_demo() if demo else {}
        if settings.PINKFISH_SMTP_PORT:
            self.listen_for_mail(settings.PINKFISH_SMTP_HOST, settings.PINKFISH_SMTP_PORT)
        server = WebServer(
            host,
            port,
            lambda bound: self.on_listening(host, bound, passwords),
            workers.stop_taking_work,
        )
        with lend_loop():
            server.run()
        if not server.listening_addresses:
            raise CommandError(f"Cannot listen on {host}, port {port}. Try another --port.")
        workers.shut_down(server.deadline)

    def listen_for_mail(self, host: str, port: int) -> None:
        from triggers.email.smtp_listener import Listener  # most installs never need it

        try:
            Listener(host, port, settings.PINKFISH_SMTP_CERTIFICATE)
        except (OSError, OverflowError) as error:
            raise CommandError(
                f"Cannot receive mail on {host}, port {port}: {error}. Check PINKFISH_SMTP_*."
            ) from None
        self.stdout.write(f"Mail for triggers is received on {host}, port {port}")

    def on_listening(self, host: str, port: int, passwords: dict[str, str]) -> None:
        if not os.environ.get("PINKFISH_URL"):
            name = "127.0.0.1" if host in EVERY_ADDRESS else f"[{host}]" if ":" in host else host
            settings.PINKFISH_URL = f"http://{name}:{port}"
            settings.ALLOWED_HOSTS.append(name)
        if not settings.REDIS_URL:
            workers.start_worker()
            workers.start_clock()
            workers.preload_models()
            workers.resume_work()
        say = self.stdout.write
        say(f"\nPinkfish is at {settings.PINKFISH_URL}")
        say(f"Its data is in {settings.PINKFISH_DATA_DIR}\n\n")
        if passwords:
            say("Sign in to the demo as:")
            for email, password in passwords.items():
                say(f"  {email:<24}password {password}")
            say("Start as the teammate, and ask: Create a lead for Globex")
        if link := setup_link():
            say(f"Create the first admin and organization with this one-time link:\n  {link}")
        self.stdout.flush()
