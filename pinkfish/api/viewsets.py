from typing import Any, ClassVar

from django.contrib.auth.decorators import login_not_required
from django.db.models import QuerySet
from rest_framework import serializers, viewsets

from accounts.models import Level, Member
from accounts.models.tokens import Scope, Token
from core.web.uploads import File, is_multipart
from pinkfish.api.guards import read_body, read_form

SLUG = "[a-z0-9][a-z0-9-]*"


class MemberViewSet(viewsets.ReadOnlyModelViewSet[Any]):
    """`get_queryset` is its access check: what is not in it answers 404."""

    scopes: ClassVar[tuple[str, ...]] = (Scope.API,)
    lookup_field = "id"

    @classmethod
    def as_view(cls, *args: Any, **kwargs: Any) -> Any:
        # The token takes the place of the session.
        return login_not_required(super().as_view(*args, **kwargs))

    @property
    def member(self) -> Member:
        assert isinstance(self.request.auth, Token)
        return self.request.auth.member

    def validate_body(self, serializer: type[serializers.Serializer[Any]]) -> dict[str, Any]:
        """The body's values. Raises `ValidationError`, also for a field that is not known."""
        return _validate(serializer, read_body(self.request))

    def validate_upload(
        self, serializer: type[serializers.Serializer[Any]]
    ) -> tuple[dict[str, Any], list[File]]:
        """Like `validate_body`, for a route that also takes a multipart body with files."""
        if not is_multipart(self.request):
            return self.validate_body(serializer), []
        nested = serializers.DictField | serializers.ListField
        json_fields = [name for name, f in serializer().fields.items() if isinstance(f, nested)]
        given, files = read_form(self.request, json_fields)
        return _validate(serializer, given), files


def _validate(serializer: type[serializers.Serializer[Any]], given: Any) -> dict[str, Any]:
    reader = serializer(data=given)
    if unknown := [name for name in given if name not in reader.fields]:
        known = f"Unknown field. The fields are: {', '.join(reader.fields)}."
        raise serializers.ValidationError({name[:100]: [known] for name in unknown[:10]})
    reader.is_valid(raise_exception=True)
    return reader.validated_data


class SlugViewSet(MemberViewSet):
    lookup_field = "slug"
    lookup_value_regex = SLUG
    related: ClassVar[tuple[str, ...]] = ()

    def get_queryset(self) -> QuerySet[Any]:
        level = Level.MANAGE if self.action == "destroy" else Level.RUN
        rows = super().get_queryset().model.objects.restrict(self.member, level).order_by("slug")
        return rows.select_related(*self.related) if self.related else rows
