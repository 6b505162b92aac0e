from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.models import Member
from accounts.models.tokens import Scope
from approvals import pauses
from approvals.models import Pause
from pinkfish.api.viewsets import MemberViewSet


class PauseSerializer(serializers.ModelSerializer[Pause]):
    status = serializers.ChoiceField(Pause.Status.choices, source="state")
    run_as = serializers.EmailField(source="member.email")

    class Meta:
        model = Pause
        fields = ["id", "status", "title", "run_as", "created_at", "expires_at"]


class ApprovalSerializer(PauseSerializer):
    tool = serializers.CharField(source="details.tool", allow_null=True)
    arguments = serializers.JSONField(source="details.arguments", allow_null=True)
    files = serializers.JSONField(
        source="details.files", default=list, help_text="The files that its arguments name."
    )
    connection = serializers.CharField(source="details.connection", allow_null=True)
    why = serializers.CharField(source="details.why", allow_null=True)

    class Meta(PauseSerializer.Meta):
        fields = [
            *PauseSerializer.Meta.fields,
            *(
                "tool",
                "arguments",
                "files",
                "connection",
                "why",
                "reason",
                "decided_by",
                "decided_at",
            ),
            "not_run",
        ]


class DecisionSerializer(serializers.Serializer[None]):
    reason = serializers.CharField(
        max_length=pauses.MAX_REASON_LENGTH, required=False, allow_blank=True, allow_null=True
    )


@extend_schema_view(
    list=extend_schema(summary="List the pending approvals of your calls, and those you decide"),
    retrieve=extend_schema(summary="Read an approval"),
)
class Approvals(MemberViewSet):
    queryset = Pause.objects.none()
    serializer_class = ApprovalSerializer
    scopes = (Scope.API, Scope.APPROVE)

    def get_queryset(self) -> QuerySet[Pause]:
        approvals = Pause.objects.approvals().select_related("member__user")
        if self.request.method == "POST":
            return approvals.for_decider(self.member)
        visible = approvals.visible_to(self.member)
        return visible if self.detail else visible.pending()

    @extend_schema(summary="Approve (needs the scope “approve”)", request=DecisionSerializer)
    @action(["POST"], detail=True, scopes=(Scope.APPROVE,))
    def approve(self, request: Request, id: str) -> Response:
        return self._decide(pauses.approve)

    @extend_schema(summary="Reject (needs the scope “approve”)", request=DecisionSerializer)
    @action(["POST"], detail=True, scopes=(Scope.APPROVE,))
    def reject(self, request: Request, id: str) -> Response:
        return self._decide(pauses.reject)

    def _decide(self, decision: Callable[[Member, Pause, str], Any]) -> Response:
        approval = self.get_object()
        decision(self.member, approval, self.validate_body(DecisionSerializer).get("reason") or "")
        return Response(ApprovalSerializer(approval).data)
