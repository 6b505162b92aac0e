"""The address of every registered route, filled in with the objects of the scene."""

from fnmatch import fnmatch

from django.contrib.admin import site
from django.urls import URLResolver
from django.utils.regex_helper import normalize

from accounts.models import Member, Organization
from approvals.models import Pause
from tests.support.scene import ID, SLUG, shareable_models
from tools.models import ToolCall
from triggers.a2a.models import OutsideCaller

VALUES = {"organization": "acme", "vendor_slug": "linear", "key": "x", "token": "x", "uidb36": "1"}
# Where a route wants another object than the first of its kind.
OTHER_OBJECTS = {
    ("kind", "/triggers/new/*"): lambda: "webhook",
    ("id", "/api/questions/*"): lambda: Pause.objects.get(kind="question").pk,
    ("pk", "/approvals/*/answer/"): lambda: Pause.objects.get(kind="question").pk,
    ("pk", "/tools/waiting/*"): lambda: Pause.objects.get(kind="connection").pk,
    ("pk", "/workflows/runs/*"): lambda: Pause.objects.get(kind="test").job.removeprefix("run."),
    ("pk", "/workflows/writes/*"): lambda: Pause.objects.get(kind="test").pk,
    ("pk", "/monitor/gateway/*"): lambda: ToolCall.objects.get(surface="gateway").pk,
    ("pk", "/monitor/calls/*"): lambda: ToolCall.objects.get(surface="gateway").pk,
    ("pk", "/organizations/*"): lambda: Organization.objects.get(slug="acme").pk,
    ("call", "/chat/*"): lambda: ToolCall.objects.get(problem="connection").pk,
    ("datastore_slug", "/resources/*"): lambda: "table",
    ("slug", "/triggers/*/test-bot/"): lambda: "bot",
    ("slug", "/triggers/*/callers/*"): lambda: "partners",
    ("pk", "/triggers/*/callers/*"): lambda: OutsideCaller.objects.get().pk,
    ("file", "*"): lambda: ID,
    ("document", "*"): lambda: ID,
    ("pk", "/admin/runs/member/*"): lambda: (
        Member.objects.get(organization__slug="acme", user__email="builder@example.com").pk
    ),
    ("app", "/admin/chat-apps/*"): lambda: "slack",
    ("server_slug", "/oauth/*"): lambda: "signing-in",
}


def patterns(routes, prefix=""):
    for route in routes:
        pattern = prefix + route.pattern.regex.pattern.lstrip("^")
        if isinstance(route, URLResolver):
            yield from patterns(route.url_patterns, pattern)
        else:
            yield pattern


def values_for(name, path, pattern):
    if name == "kind" and path.startswith("/share/"):
        return [model._meta.model_name for model in shareable_models()]
    if name == "object_id":
        [model] = [model for model, page in site._registry.items() if f"/{page.route}/" in path]
        # An admin's own row has rules of its own, and the outsider's is not in the scene.
        rows = model.objects.exclude(role="admin") if model is Member else model.objects
        return [rows.order_by("pk").values_list("pk", flat=True).first()]
    if f"(?P<{name}>[0-9]+)" in pattern:
        return [1]
    others = [
        find()
        for (key, place), find in OTHER_OBJECTS.items()
        if key == name and fnmatch(path, place)
    ]
    return others or [ID if name in ("pk", "id", "audience_id") else VALUES.get(name, SLUG)]


def addresses(routes):
    """Each route's path, and whether it names an object."""
    for pattern in patterns(routes):
        [(template, names), *_] = normalize(pattern)
        filled = [{}]
        for name in names:
            filled = [
                done | {name: each}
                for done in filled
                for each in values_for(name, "/" + template, pattern)
            ]
        yield from (("/" + template % values, bool(names)) for values in filled)
