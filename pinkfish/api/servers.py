from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field, extend_schema_view
from rest_framework import serializers

from connections.models import Server
from pinkfish.api.viewsets import SlugViewSet
from tools.models import ServerTool


class ToolSerializer(serializers.ModelSerializer[ServerTool]):
    name = serializers.CharField(source="__str__")
    input_schema = serializers.JSONField()
    output_schema = serializers.JSONField(allow_null=True)
    annotations = serializers.JSONField()

    class Meta:
        model = ServerTool
        fields = [
            *("name", "title", "description", "approval"),
            *("input_schema", "output_schema", "annotations"),
        ]


class ServerSerializer(serializers.ModelSerializer[Server]):
    class Meta:
        model = Server
        # Neither its URL nor its command: some hold a secret.
        fields = ["id", "slug", "name", "description", "auth"]


class ServerWithToolsSerializer(ServerSerializer):
    tools = serializers.SerializerMethodField()

    class Meta(ServerSerializer.Meta):
        fields = [*ServerSerializer.Meta.fields, "tools"]

    @extend_schema_field(ToolSerializer(many=True))
    def get_tools(self, server: Server) -> Any:
        return ToolSerializer(server.tools.filter(listed=True, enabled=True), many=True).data


@extend_schema_view(
    list=extend_schema(summary="List the servers that you may use"),
    retrieve=extend_schema(summary="Read a server with its tools"),
)
class Servers(SlugViewSet):
    queryset = Server.objects.none()

    def get_serializer_class(self) -> type[ServerSerializer]:
        return ServerWithToolsSerializer if self.detail else ServerSerializer
