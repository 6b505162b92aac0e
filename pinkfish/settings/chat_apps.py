"""Where the chat apps answer."""

from pinkfish.settings import environment as env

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
