from typing import Any
from urllib.parse import urlsplit

from pinkfish.settings import environment as env

_address = urlsplit(env.text("PINKFISH_URL", "http://127.0.0.1"))

AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
SESSION_ENGINE = "accounts.sign_in.sessions"
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = "account_login"

PINKFISH_MIN_PASSWORD_LENGTH = 10
_validators = "django.contrib.auth.password_validation"
AUTH_PASSWORD_VALIDATORS = [
    {
        "NAME": f"{_validators}.MinimumLengthValidator",
        "OPTIONS": {"min_length": PINKFISH_MIN_PASSWORD_LENGTH},
    },
    {
        "NAME": f"{_validators}.UserAttributeSimilarityValidator",
        "OPTIONS": {"user_attributes": ["email", "name"]},
    },
    {"NAME": f"{_validators}.CommonPasswordValidator"},
    {"NAME": f"{_validators}.NumericPasswordValidator"},
]
PASSWORD_RESET_TIMEOUT = 3 * 3600

ACCOUNT_ADAPTER = "accounts.sign_in.adapters.AccountAdapter"
ACCOUNT_DEFAULT_HTTP_PROTOCOL = _address.scheme
ACCOUNT_EMAIL_SUBJECT_PREFIX = "[Pinkfish] "
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
# Invitations settle whose address it is: see accounts.sign_in.email_ownership.
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_FORMS = {"reset_password_from_key": "accounts.forms.ResetPasswordKeyForm"}
ACCOUNT_LOGIN_METHODS = {"email"}
# Not a code by mail, which many installs could not send.
ACCOUNT_REAUTHENTICATION_METHODS = {"password", "mfa"}
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None

MFA_ADAPTER = "accounts.sign_in.adapters.SecondFactorAdapter"
MFA_ALLOW_UNVERIFIED_EMAIL = True
MFA_TOTP_ISSUER = "Pinkfish"
MFA_TOTP_TOLERANCE = 1

PINKFISH_OIDC_GROUPS_CLAIM: str = env.text("PINKFISH_OIDC_GROUPS_CLAIM", "groups")
SOCIALACCOUNT_ADAPTER = "accounts.sign_in.single_sign_on.SingleSignOnAdapter"


def openid_providers() -> dict[str, Any]:
    issuer = env.text("PINKFISH_OIDC_ISSUER").rstrip("/")
    if not issuer:
        return {}
    scopes = env.text("PINKFISH_OIDC_SCOPES", "openid profile email")
    provider = {
        "provider_id": "sso",
        "name": env.text("PINKFISH_OIDC_NAME", "single sign-on"),
        "client_id": env.required("PINKFISH_OIDC_CLIENT_ID"),
        "secret": env.required("PINKFISH_OIDC_CLIENT_SECRET"),
        "settings": {
            "server_url": issuer,
            "oauth_pkce_enabled": True,
            "scope": scopes.replace(",", " ").split(),
            "token_auth_method": env.text("PINKFISH_OIDC_AUTH_METHOD", "client_secret_basic"),
            "verified_email": env.flag("PINKFISH_OIDC_TRUST_EMAIL"),
        },
    }
    return {"openid_connect": {"APPS": [provider]}}


SOCIALACCOUNT_PROVIDERS = openid_providers()
