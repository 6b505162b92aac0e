"""What a model is told of the two formats. A test saves each example, and looks for every key."""

from workflows.definition import MAX_AT_ONCE, MAX_STEPS
from workflows.functions import ESCAPES
from workflows.validation import NAME_RULE

WORKFLOW_EXAMPLE = """\
name: Big deals
description: Makes a lead of each large deal.
inputs:
  minimum: {type: number, default: 1000}
steps:
  - id: open
    tool: crm_list_deals
    arguments: {stage: proposal}
  - id: leads
    for_each: "{{ steps.open.deals }}"
    if: "{{ item.amount_usd > inputs.minimum }}"
    tool: crm_create_lead
    arguments: {company: "{{ item.company }}"}
output: {made: "{{ length(steps.leads) }}"}
"""

AGENT_EXAMPLE = """\
name: Deal desk
description: Answers questions about deals.
instructions: |
  Look deals up before you answer. Be brief.
tools:
  crm: {only: [list_deals]}
  web-search: {}
"""

_FOR_BOTH = """\
A save replaces the whole draft, so read an existing one first and pass its revision. `name` and \
`description` can be set until it is first published. Take tools' names and arguments from \
capabilities_discover and capability_details. Mend every fault, test, and give the person the url: \
only they can publish, share, pin a connection or add a trigger, such as a schedule."""

GUIDES = {
    "workflow": f"""\
A workflow is YAML like this. The crm tools are only an example.

```yaml
{WORKFLOW_EXAMPLE}```

`inputs`: a JSON Schema for each, or type: file. One without a default is required.
`steps`: at most {MAX_STEPS}, each with a unique `id`. {NAME_RULE} A step is one of:
- `tool` (a name, or workflow_<slug>) with `arguments`
- `agent` (a slug) with `message`, and maybe `files` and `output_schema`
- `code` (Python; its last expression is the value) with `values` (its variables) and `tools` \
(those that it may call with call_tool(name, arguments))
- `wait`: 30s, 5m, 2h, 3d or a time
- `steps`: a group, which with `if` may have `else`

Any step may have `if`, `for_each` (with `at_once`, up to {MAX_AT_ONCE}) and `on_error`: continue. \
One that calls may have `retry`: {{attempts: 3, seconds: 1}}, `approval`: required, and \
`approvers` (members' addresses).
`output`: what a run gives. `samples`: by tool name, a result for tests.

"{{{{ … }}}}" is JMESPath over inputs, steps.<id> (an earlier step's value), errors.<id>, and in a \
loop item and index. Put quotes around it. In it, write a number as `10` and text as 'text'. A \
missing field fails the step, unless it has a fallback: steps.find.owner || 'nobody'. Escape with \
{", ".join(ESCAPES)}. References do not work in code: use values.

{_FOR_BOTH}""",
    "agent": f"""\
An agent is YAML like this. The crm tools are only an example.

```yaml
{AGENT_EXAMPLE}```

`instructions`: what it is for, how it works and what it must not do.
`tools`: by serverName, {{}} for all of its tools or `only` some. Give it no more than it needs.
`agents`, `workflows`, `resources`: lists of slugs that it may use.
`model`: a model's slug. Leave it out for the default.
`output_schema`: a JSON Schema of an object, if it should answer with data.

{_FOR_BOTH}""",
}
