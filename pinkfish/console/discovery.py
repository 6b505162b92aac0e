"""How discovery ranks at present, and what it has learned."""

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from accounts.access import MemberRequest
from accounts.models import Organization
from pinkfish.console.base import Button, NavigationEntry, confirmation_page, site
from pinkfish.console.overview import Concern, Item, register_concern
from tools.discovery.models import StoredVector, Trace

# The engine is imported where it is used, which keeps NumPy out of start-up.


@site.page("discovery/", "discovery", NavigationEntry("Building blocks", 90, "Discovery", "search"))
def discovery(request: MemberRequest) -> HttpResponse:
    from tools.discovery.retrieval_model import embedder_loader

    organization = request.member.organization
    vectors = StoredVector.objects.filter(organization=organization)
    traces = Trace.objects.filter(organization=organization)
    learned = traces.values("document_id").distinct().count()
    return site.render(
        request,
        "console/discovery.html",
        title="Discovery",
        status=embedder_loader().status(),
        source=settings.PINKFISH_RETRIEVAL_MODEL,
        embedded=vectors.exclude(vector=None).count(),
        queued=vectors.filter(vector=None).count(),
        learned=learned,
        buttons=[Button("Reset learning", reverse("admin:reset_discovery"))] if learned else [],
    )


@site.page("discovery/reset/", "reset_discovery")
def reset(request: MemberRequest) -> HttpResponse:
    from tools.discovery.learning import reset_learning

    back = reverse("admin:discovery")
    if request.method != "POST":
        explanation = "Tools will rank by their descriptions alone, until they are used again."
        return confirmation_page(
            request, "Forget what discovery learned?", explanation, "Reset", back
        )
    reset_learning(request.member, request.member.organization)
    messages.success(request, "Discovery has forgotten what it learned.")
    return redirect(back)


@register_concern
def retrieval_model(organization: Organization) -> Concern:
    from tools.discovery.retrieval_model import embedder_loader

    status = embedder_loader().status()
    failure = Item("Retrieval model", status.message, reverse("admin:discovery"))
    advice = "The operator can name a folder that holds the model, or turn it off."
    return Concern("Discovery faults", advice, [failure] if status.state == "failed" else [])
