"""Setting a scene with a trigger, through the product's own actions."""

from triggers.callers.keys import set_key
from triggers.kinds import kind_of
from triggers.lifecycle.actions import create_trigger, new_trigger, switch_on
from triggers.review.dependencies import published_dependencies
from triggers.review.unsafe_inputs import find_unsafe_inputs

KEY = "the-key-of-this-trigger"
LEAD = {"id": "lead", "tool": "crm_create_lead", "arguments": {"company": "{{ inputs.company }}"}}
COMPANY = {"company": {"type": "string", "maxLength": 200}}


def trigger(creator, kind, target, *, secrets=None, on=True, picks=None, **fields):
    """Switched on with every finding accepted. If its kind has a key, that is `KEY`."""
    made = create_trigger(creator, new_trigger(creator, kind, target, **fields), secrets)
    if kind_of(made).has_key:
        set_key(creator, made, KEY)
    if on:
        findings = [each.id for each in find_unsafe_inputs(made, published_dependencies(made))]
        switch_on(creator, made, findings=findings, picks=picks)
    return made
