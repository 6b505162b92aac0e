from typing import Any

from django.core.files.base import ContentFile
from django.db.models import QuerySet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.models.tokens import Scope
from core.errors import Refused
from core.web.uploads import MULTIPART
from pinkfish.api.runs import BinaryField
from pinkfish.api.viewsets import SlugViewSet
from tools.files.encodings import WrongEncoding, find_encoding
from tools.resources.files import delete_file
from tools.resources.models import Indexing, Kind, Resource, StoredFile
from tools.resources.uploads import Upload


class KnowledgeBaseSerializer(serializers.ModelSerializer[Resource]):
    class Meta:
        model = Resource
        fields = ["id", "slug", "name", "description"]


class DocumentSerializer(serializers.ModelSerializer[StoredFile]):
    state = serializers.ChoiceField(Indexing.State.choices, source="indexing.state")
    problem = serializers.CharField(source="indexing.problem", allow_blank=True)

    class Meta:
        model = StoredFile
        fields = ["id", "name", "size", "created_at", "state", "problem"]


class EncodingSerializer(serializers.Serializer[None]):
    encoding = serializers.CharField(
        max_length=40, default="", allow_blank=True, help_text="Of text files that are not UTF-8."
    )

    def validate_encoding(self, label: str) -> str:
        try:
            find_encoding(label)
        except WrongEncoding as reason:
            raise serializers.ValidationError(str(reason)) from None
        return label


class DocumentsUploadSerializer(EncodingSerializer):
    files = serializers.ListField(child=BinaryField(), help_text="A zip is unpacked.")


class UploadedSerializer(serializers.Serializer[Any]):
    documents = DocumentSerializer(many=True)
    problems = serializers.ListField(child=serializers.CharField(), help_text="Of refused files.")


@extend_schema_view(
    list=extend_schema(summary="List the knowledge bases that you may use"),
    retrieve=extend_schema(summary="Read a knowledge base"),
)
class KnowledgeBases(SlugViewSet):
    scopes = (Scope.KNOWLEDGE,)
    queryset = Resource.objects.none()
    serializer_class = KnowledgeBaseSerializer

    def get_queryset(self) -> QuerySet[Resource]:
        return super().get_queryset().filter(kind=Kind.KNOWLEDGE_BASE)

    @extend_schema(summary="List its documents", responses=DocumentSerializer(many=True))
    @action(["GET"], detail=True)
    def documents(self, request: Request, slug: str) -> Response:
        page = self.paginate_queryset(self.get_object().files.select_related("indexing"))
        return self.get_paginated_response(DocumentSerializer(page, many=True).data)

    @extend_schema(
        summary="Add documents, in place of any of the same name",
        request={MULTIPART: DocumentsUploadSerializer},
        responses={202: UploadedSerializer},
    )
    @documents.mapping.post
    def add_documents(self, request: Request, slug: str) -> Response:
        resource, (given, files) = self.get_object(), self.validate_upload(EncodingSerializer)
        if not files or any(each.field != "files" for each in files):
            raise serializers.ValidationError({"files": ["Send each file as “files”."]})
        upload = Upload(self.member, resource, given["encoding"])
        upload.save_all(ContentFile(each.content, each.name) for each in files)
        if not (saved := [each.pk for each in upload.added + upload.replaced]):
            raise Refused(" ".join(upload.problems))
        documents = resource.files.filter(pk__in=saved).select_related("indexing")
        answer = {"documents": documents, "problems": upload.problems}
        return Response(UploadedSerializer(answer).data, 202)

    @extend_schema(
        summary="Delete a document",
        parameters=[OpenApiParameter("document", OpenApiTypes.UUID, OpenApiParameter.PATH)],
        responses={204: None},
    )
    @action(["DELETE"], detail=True, url_path="documents/(?P<document>[^/]+)", url_name="document")
    def delete_document(self, request: Request, slug: str, document: str) -> Response:
        delete_file(self.member, get_object_or_404(self.get_object().files, pk=document))
        return Response(status=204)
