from typing import Any

REST_FRAMEWORK: dict[str, Any] = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["pinkfish.api.guards.BearerToken"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_THROTTLE_CLASSES": ["pinkfish.api.guards.TokenRateLimit"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "pinkfish.api.guards.AlwaysJSON",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_PAGINATION_CLASS": "pinkfish.api.guards.Pagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "pinkfish.api.errors.error_response",
    # Escaped, because a tool's result may hold half a surrogate pair, which UTF-8 cannot.
    "UNICODE_JSON": False,
}

SPECTACULAR_SETTINGS: dict[str, Any] = {
    "TITLE": "Pinkfish API",
    "DESCRIPTION": (
        "Run agents and manage connections as the member whose token you send. "
        'An error is `{"detail": "…"}`. What you may not use answers 404, like what does not exist.'
    ),
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/",
    "DISABLE_DOCSTRING_DESCRIPTIONS": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enums",
        "pinkfish.api.errors.add_error_schema",
    ],
    "ENUM_NAME_OVERRIDES": {
        "RunStatus": "runs.models.Run.Status",
        "PauseStatus": "approvals.models.Pause.Status",
    },
}
