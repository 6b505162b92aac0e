from django.contrib.auth.decorators import login_not_required
from django.utils.decorators import method_decorator
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from accounts.models.tokens import Scope, Token
from pinkfish.monitor.audit_feed import read_feed

MAX_FEED_PAGE = 1000


class FeedQuerySerializer(serializers.Serializer[None]):
    after = serializers.RegexField(
        r"\A[0-9]{1,18}\Z",
        default="0",
        allow_blank=True,
        help_text="`next` of the last answer. Without it, the feed is read from its start.",
        error_messages={"invalid": "Pass `next` of an earlier answer, as it is."},
    )
    page_size = serializers.IntegerField(default=200, min_value=1, max_value=MAX_FEED_PAGE)


class FeedRowSerializer(serializers.Serializer[None]):
    cursor = serializers.CharField()
    type = serializers.ChoiceField(["audit", "call"])
    id = serializers.CharField()
    time = serializers.DateTimeField()
    actor = serializers.CharField()
    action = serializers.CharField()
    target = serializers.CharField()
    target_id = serializers.CharField()
    details = serializers.JSONField()


class FeedSerializer(serializers.Serializer[dict[str, object]]):
    results = FeedRowSerializer(many=True)
    next = serializers.CharField(help_text="The cursor to go on from, also if no row came.")
    has_more = serializers.BooleanField()


@method_decorator(login_not_required, name="dispatch")
class AuditFeed(APIView):
    scopes = (Scope.AUDIT,)

    @extend_schema(
        summary="Read the audit log and the outlines of calls, by cursor",
        operation_id="audit_list",
        parameters=[FeedQuerySerializer],
        responses=FeedSerializer,
    )
    def get(self, request: Request) -> Response:
        assert isinstance(request.auth, Token)
        if not request.auth.member.is_admin:
            raise exceptions.PermissionDenied("This token's member is no longer an admin.")
        query = FeedQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        after, size = int(query.validated_data["after"] or 0), query.validated_data["page_size"]
        rows = read_feed(request.auth.member.organization, after, size + 1)
        page = rows[:size]
        answer = {"results": page, "next": page[-1].cursor if page else after}
        return Response(FeedSerializer(answer | {"has_more": len(rows) > size}).data)
