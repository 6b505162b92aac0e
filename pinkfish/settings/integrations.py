"""Other systems: where outbound requests may go, chat apps, inbound mail, the search model."""

from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from pinkfish.settings import environment as env


def _proxy() -> str:
    given = env.text("PINKFISH_OUTBOUND_PROXY")
    try:
        address = urlsplit(given)
        is_valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        is_valid = False
    if given and not is_valid:
        raise ImproperlyConfigured("Write PINKFISH_OUTBOUND_PROXY like http://proxy.internal:3128.")
    return given


PINKFISH_OUTBOUND_ALLOW = env.items("PINKFISH_OUTBOUND_ALLOW")
PINKFISH_FETCH_ALLOW = env.items("PINKFISH_FETCH_ALLOW")
PINKFISH_OUTBOUND_PROXY = _proxy()
PINKFISH_OUTBOUND_PROXY_DOMAINS = env.items("PINKFISH_OUTBOUND_PROXY_DOMAINS")


# Slack's Web API. GovSlack's is https://slack-gov.com/api/.
PINKFISH_SLACK_API_URL = env.text("PINKFISH_SLACK_API_URL", "https://slack.com/api/")

# Microsoft's public cloud.
PINKFISH_TEAMS_LOGIN_URL = env.text(
    "PINKFISH_TEAMS_LOGIN_URL", "https://login.microsoftonline.com"
).rstrip("/")
PINKFISH_TEAMS_ISSUER = env.text("PINKFISH_TEAMS_ISSUER", "https://api.botframework.com")
PINKFISH_TEAMS_KEYS_URL = env.text(
    "PINKFISH_TEAMS_KEYS_URL", "https://login.botframework.com/v1/.well-known/keys"
)
# A bot's token is sent nowhere else.
PINKFISH_TEAMS_SERVICE_URLS = env.items("PINKFISH_TEAMS_SERVICE_URLS") or [
    "https://smba.trafficmanager.net"
]


# Mail for email triggers. Both ways in, SMTP and a mail service, are closed until they are set.
# What follows the @ in a trigger's address. Empty: the host of PINKFISH_URL.
PINKFISH_INBOUND_DOMAIN: str = env.text("PINKFISH_INBOUND_DOMAIN").strip(" @").lower()

PINKFISH_SMTP_HOST: str = env.text("PINKFISH_SMTP_HOST", "127.0.0.1")
PINKFISH_SMTP_PORT: int = env.number("PINKFISH_SMTP_PORT", 0, least=0)
# A PEM file with the private key and the certificate chain, for STARTTLS.
PINKFISH_SMTP_CERTIFICATE: str = env.text("PINKFISH_SMTP_CERTIFICATE")

# What a mail service's webhook presents by basic authentication.
PINKFISH_INBOUND_SECRET: str = env.text("PINKFISH_INBOUND_SECRET")
PINKFISH_MAILGUN_SIGNING_KEY: str = env.text("PINKFISH_MAILGUN_SIGNING_KEY")

if PINKFISH_INBOUND_SECRET and ":" not in PINKFISH_INBOUND_SECRET:
    raise ImproperlyConfigured("Write PINKFISH_INBOUND_SECRET as user:password.")


# Lets discovery match by meaning: a name on the Hugging Face Hub, a folder, or "off".
PINKFISH_RETRIEVAL_MODEL: str = env.text("PINKFISH_RETRIEVAL_MODEL", "Xenova/all-MiniLM-L6-v2")


# OpenTelemetry's library reads its own settings, which all start with OTEL_.
PINKFISH_SENDS_TRACES = not env.flag("OTEL_SDK_DISABLED") and bool(
    env.text("OTEL_EXPORTER_OTLP_ENDPOINT") or env.text("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
)
if PINKFISH_SENDS_TRACES and env.text("OTEL_EXPORTER_OTLP_PROTOCOL") == "grpc":
    raise ImproperlyConfigured(
        "Traces go over HTTP. Unset OTEL_EXPORTER_OTLP_PROTOCOL, and use the receiver's HTTP port."
    )
