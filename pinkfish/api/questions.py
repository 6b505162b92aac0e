from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from approvals import pauses
from approvals.cards import MAX_ANSWER_LENGTH
from approvals.models import Pause
from core.schemas.validation import schema_errors
from pinkfish.api.approvals import PauseSerializer
from pinkfish.api.viewsets import MemberViewSet


class QuestionSerializer(PauseSerializer):
    question = serializers.CharField(source="details.question", allow_null=True)
    options = serializers.JSONField(source="details.options", allow_null=True)
    form = serializers.JSONField(
        source="details.form", allow_null=True, help_text="The JSON Schema of the answer."
    )

    class Meta(PauseSerializer.Meta):
        fields = [*PauseSerializer.Meta.fields, "question", "options", "form"]


class AnswerSerializer(serializers.Serializer[None]):
    answer = serializers.JSONField(help_text="An option, an object that fits the form, or text.")


def _answer_schema(question: Pause) -> dict[str, Any]:
    if options := question.details.get("options"):
        return {"enum": options}
    if isinstance(form := question.details.get("form"), dict):
        return form | {"type": "object"}
    return {"type": "string", "minLength": 1, "maxLength": MAX_ANSWER_LENGTH}


@extend_schema_view(
    list=extend_schema(summary="List the questions that wait for you"),
    retrieve=extend_schema(summary="Read a question"),
)
class Questions(MemberViewSet):
    queryset = Pause.objects.none()
    serializer_class = QuestionSerializer

    def get_queryset(self) -> QuerySet[Pause]:
        questions = Pause.objects.for_decider(self.member).filter(kind=Pause.Kind.QUESTION)
        return (questions if self.detail else questions.pending()).select_related("member__user")

    @extend_schema(summary="Answer a question", request=AnswerSerializer)
    @action(["POST"], detail=True)
    def answer(self, request: Request, id: str) -> Response:
        question, answer = self.get_object(), self.validate_body(AnswerSerializer)["answer"]
        if faults := schema_errors(answer, _answer_schema(question)):
            raise serializers.ValidationError({"answer": [faults[0].message[:500]]})
        pauses.answer(self.member, question, answer)
        return Response(QuestionSerializer(question).data)
