from django.db import IntegrityError
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.access import access
from connections.actions import MAX_KEY_LENGTH, connect_with_key, delete_connection
from connections.models import Connection, Server
from core.errors import Refused
from core.slugs import MAX_SLUG_LENGTH, validate_slug
from pinkfish.api.viewsets import SlugViewSet


class ConnectionSerializer(serializers.ModelSerializer[Connection]):
    server = serializers.CharField(source="server.slug")
    owner = serializers.EmailField(source="owner.email", allow_null=True)

    class Meta:
        model = Connection
        fields = ["id", "slug", "name", "server", "owner", "needs_reconnect", "last_used_at"]


class NewConnectionSerializer(serializers.Serializer[None]):
    server = serializers.CharField(max_length=MAX_SLUG_LENGTH, help_text="The server's slug.")
    api_key = serializers.CharField(max_length=MAX_KEY_LENGTH)
    name = serializers.CharField(max_length=100, required=False)
    slug = serializers.CharField(
        max_length=MAX_SLUG_LENGTH, validators=[validate_slug], required=False
    )

    def validate_slug(self, slug: str) -> str:
        if slug in Connection.RESERVED_SLUGS:
            raise serializers.ValidationError("Pinkfish itself uses this slug. Choose another.")
        return slug


@extend_schema_view(
    list=extend_schema(summary="List the connections that you may use"),
    retrieve=extend_schema(summary="Read a connection, without its secret"),
)
class Connections(SlugViewSet):
    queryset = Connection.objects.none()
    serializer_class = ConnectionSerializer
    related = ("server", "owner__user")

    @extend_schema(summary="Connect with an API key", request=NewConnectionSerializer)
    def create(self, request: Request) -> Response:
        given = self.validate_body(NewConnectionSerializer)
        server = access(Server, self.member, slug=given.pop("server"))
        try:
            connection = connect_with_key(self.member, server, given.pop("api_key"), **given)
        except IntegrityError:
            raise Refused("Another connection has this slug. Choose another.") from None
        return Response(ConnectionSerializer(connection).data, 201)

    @extend_schema(summary="Delete a connection that you manage")
    def destroy(self, request: Request, slug: str) -> Response:
        delete_connection(self.member, self.get_object())
        return Response(status=204)
