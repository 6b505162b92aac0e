organization: {slug: demo, name: Demo Company}

members:
  - {email: builder@demo.example, role: admin}
  - {email: teammate@demo.example}

teams:
  - {slug: sales-team, name: Sales team, members: [teammate@demo.example]}

servers:
  - slug: crm
    name: Demo CRM
    description: >-
      Deals, contacts and leads. Each API key is an account with its own data:
      demo-west, demo-east, or demo-service for both regions.
    owner: builder@demo.example
    auth: api_key
    approvals: {create_lead: public, update_deal_stage: required, delete_contact: public}

connections:
  - {slug: west-sales, name: West sales, server: crm, owner: builder@demo.example}

agents:
  - slug: sales-assistant
    name: Sales Assistant
    description: Answers questions about the pipeline and records new leads.
    owner: builder@demo.example
    instructions: |
      You help a sales team with its CRM.

      Look facts up rather than guessing, and show lists as short tables.
      When a request is unclear, ask a question with a few options.
    tools:
      crm: {}
    share: {organization: run}

  - slug: invoice-reader
    name: Invoice Reader
    description: Attach an invoice, and get its fields. Tools → Resources → Sample files has one.
    owner: builder@demo.example
    instructions: Read the attached invoice, and give its fields exactly as they are printed.
    output_schema:
      type: object
      properties:
        supplier: {type: string}
        invoice_number: {type: string}
        invoice_date: {type: string, format: date}
        purchase_order: {type: string}
        total: {type: number, description: The amount to pay.}
      required: [supplier, invoice_number, invoice_date, purchase_order, total]
      additionalProperties: false
    share: {organization: run}

workflows:
  - slug: check-an-invoice
    name: Check an invoice
    description: Reads an invoice, and compares its total with what was ordered.
    owner: builder@demo.example
    inputs:
      invoice:
        type: file
        description: A PDF, a scan or a photo. Tools → Resources → Sample files has one.
    steps:
      - id: invoice
        agent: invoice-reader
        message: Read this invoice.
        files: ["{{ inputs.invoice }}"]
      - id: check
        tool: data-analysis_query
        arguments:
          sql: |
            SELECT CASE
              WHEN ordered IS NULL THEN 'There is no such purchase order.'
              WHEN total > ordered THEN printf('It asks for %.2f more than was ordered.', total - ordered)
              ELSE 'It is within what was ordered.'
            END AS verdict
            FROM invoice LEFT JOIN orders USING (purchase_order)
          tables:
            invoice: ["{{ steps.invoice }}"]
            orders:
              - {purchase_order: PO-48212, ordered: 310.0}
              - {purchase_order: PO-48213, ordered: 1144.5}
              - {purchase_order: PO-48214, ordered: 2750.0}
    output:
      verdict: "{{ steps.check.rows[0][0] }}"
      invoice: "{{ steps.invoice }}"
    share: {organization: run}

  - slug: new-lead
    name: New lead
    description: Records a company as a lead, and notes which account did so.
    owner: builder@demo.example
    inputs:
      company: {type: string, maxLength: 200, description: The company's name.}
    steps:
      - id: account
        tool: crm_whoami
      - id: lead
        tool: crm_create_lead
        arguments:
          company: "{{ inputs.company }}"
          note: Added by the New lead workflow.
    output:
      lead: "{{ steps.lead }}"
      account: "{{ steps.account }}"
    share: {organization: run}

triggers:
  - slug: website-form
    name: Website form
    kind: webhook
    creator: builder@demo.example
    workflow: new-lead
    share: {sales-team: run}

resources:
  - slug: samples
    name: Sample files
    description: A made-up invoice, for the workflow Check an invoice.
    kind: filestore
    owner: builder@demo.example
    share: {organization: run}
