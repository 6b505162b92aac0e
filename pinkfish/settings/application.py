"""What Pinkfish is made of, and the limits that an operator may change."""

from pathlib import Path

from pinkfish.settings import environment as env
from triggers.folders import kind_apps

PACKAGE_DIR = Path(__file__).resolve().parent.parent

OWN_APPS = [
    "pinkfish",
    "core",
    "accounts",
    "approvals",
    "connections",
    "tools",
    "tools.embedded",
    "tools.discovery",
    "tools.resources",
    "tools.skills",
    "agents",
    "runs",
    "workflows",
    "gateway",
    "gateway.sign_in",
    "triggers",
    "triggers.chat_apps",
    *kind_apps(),
]
INSTALLED_APPS = [
    *OWN_APPS,
    "unfold.apps.BasicAppConfig",
    "pinkfish.console.apps.ConsoleConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "guardian",
    "rest_framework",
]

MIDDLEWARE = [
    "pinkfish.operations.health.answer_health_checks",
    "pinkfish.operations.health.flush_before_answering",
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "accounts.submit_once.SubmitOnceMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "accounts.middleware.MemberMiddleware",
]

# No form-action: it would also block the redirect to a sign-in page of another site.
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "img-src": ["'self'", "data:"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "frame-ancestors": ["'none'"],
    }
}

# As many as a knowledge base holds.
DATA_UPLOAD_MAX_NUMBER_FILES = 1_000

ROOT_URLCONF = "pinkfish.urls"
ASGI_APPLICATION = "pinkfish.asgi.application"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # The first is where a wheel puts them, the second where a checkout has them.
        "DIRS": [PACKAGE_DIR / "templates", PACKAGE_DIR.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["django.templatetags.static", "core.web.rendering"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
FORM_RENDERER = "core.web.rendering.Renderer"

# Static files are served from the packages, so there is nothing to collect.
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

AUTH_USER_MODEL = "accounts.User"
ANONYMOUS_USER_NAME = None
# guardian stores the shares; `restrict` reads them, so its backend stays out.
SILENCED_SYSTEM_CHECKS = [
    "guardian.W001",
    # These ask for HSTS with `includeSubDomains` and `preload`, which bind hosts that are not ours.
    "security.W005",
    "security.W021",
]

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

PINKFISH_RATE_LIMIT: str = env.text("PINKFISH_RATE_LIMIT", "600/m")
PINKFISH_RUN_STEPS: int = env.number("PINKFISH_RUN_STEPS", 50)
PINKFISH_RUN_SECONDS: int = env.number("PINKFISH_RUN_SECONDS", 900)
PINKFISH_LEASE_SECONDS: int = env.number("PINKFISH_LEASE_SECONDS", 30)
PINKFISH_TOOL_SECONDS: int = env.number("PINKFISH_TOOL_SECONDS", 120)
PINKFISH_APPROVAL_WAIT_SECONDS: int = env.number("PINKFISH_APPROVAL_WAIT_SECONDS", 20, 0)
PINKFISH_SEARXNG_URL: str = env.text("PINKFISH_SEARXNG_URL")
PINKFISH_OAUTH_METADATA_URL: str = env.text("PINKFISH_OAUTH_METADATA_URL")


# The admin console's colours are in console.css, since no page has an inline style.
UNFOLD = {"SITE_TITLE": "Pinkfish", "SHOW_HISTORY": False, "SHOW_VIEW_ON_SITE": False}
