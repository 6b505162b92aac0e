"""The constants behind docs/users/limits.md."""

# By the first cell of a row, in the order of the figures in its second.
CONSTANTS = {
    "Any request's body": "pinkfish.operations.web.MAX_REQUEST_BYTES",
    "A form": """
        settings.DATA_UPLOAD_MAX_NUMBER_FIELDS settings.DATA_UPLOAD_MAX_NUMBER_FILES
        settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    """,
    "An API body": "pinkfish.api.guards.MAX_BODY_BYTES pinkfish.api.guards.MAX_BODY_DEPTH",
    "An API page": "pinkfish.api.guards.MAX_PAGE_SIZE",
    "A page of the audit feed": "pinkfish.api.audit.MAX_FEED_PAGE",
    "Connections named for a run by API": "pinkfish.api.workflows.MAX_PICKS",
    "A gateway message": "gateway.json_rpc.MAX_BODY_BYTES gateway.json_rpc.MAX_DEPTH",
    "A member's gateway calls in progress to one server, in a process": (
        "gateway.calls.MAX_CALLS_IN_PROGRESS"
    ),
    "The result of a gateway write whose client gave up": (
        "gateway.abandoned_writes.MAX_MINUTES_KEPT"
    ),
    "A tool's name in the gateway's lists": "gateway.endpoints.MAX_LISTED_NAME_LENGTH",
    "A monthly budget": """
        agents.costs.budgets.MAX_BUDGET_USD agents.costs.budgets.MAX_BUDGET_TOKENS
    """,
    "An approval rule": "approvals.rules.MAX_CONDITION_LENGTH approvals.rules.MAX_TIME_TO_DECIDE",
    "A workspace file or other YAML": """
        core.yaml_files.MAX_FILE_BYTES core.yaml_files.MAX_KEYS
        core.yaml_files.MAX_ALIASED_CHARACTERS
    """,
    "An API's description": """
        connections.rest.importing.MAX_DESCRIPTION_BYTES connections.rest.description.MAX_OPERATIONS
        connections.rest.importing.MAX_SECONDS connections.rest.importing.MAX_MEMORY_BYTES
    """,
    "The schema of an operation's argument": """
        connections.rest.schemas.MAX_SCHEMA_CHARACTERS connections.rest.schemas.MAX_SCHEMA_PARTS
    """,
    "Endpoints described in the form": "tools.servers.api_views.MAX_ENDPOINTS",
    "The body of an API's error": "connections.rest.calls.MAX_ERROR_CHARACTERS",
    "A name": "connections.models.Server.name",
    "A server's URL": "connections.models.Server.url",
    "A server's description": "connections.models.Server.description",
    "A resource's description": "tools.resources.models.Resource.description",
    "A slug": "core.slugs.MAX_SLUG_LENGTH",
    "A password": "settings.PINKFISH_MIN_PASSWORD_LENGTH",
    "The first admin's link": "accounts.joining.first_admin.LIFETIME",
    "An invitation": "accounts.models.invitations.TIME_TO_ACCEPT",
    "A link that confirms an address": "accounts.profile_views.TIME_TO_CONFIRM",
    "A link that resets a password": "settings.PASSWORD_RESET_TIMEOUT",
    "Invitations and confirmations to one address": """
        accounts.joining.invitations.MAILS_TO_ONE_ADDRESS
    """,
    "A browser session": "settings.SESSION_COOKIE_AGE",
    "A token's life": "accounts.tokens.MAX_DAYS",
    "A token's length": "accounts.tokens.MAX_JWT_LENGTH",
    "A connected client's code; its access token": """
        gateway.sign_in.consents.CODE_LIFETIME gateway.sign_in.consents.ACCESS_LIFETIME
    """,
    "A connected client that does not renew its token": "gateway.sign_in.consents.MAX_IDLE_DAYS",
    "Repeating the renewal of an expiring access token": "gateway.sign_in.consents.TIME_TO_REPEAT",
    "A client's metadata": """
        gateway.sign_in.clients.MAX_METADATA_BYTES gateway.sign_in.clients.MAX_FETCH_SECONDS
        gateway.sign_in.views.MAX_FETCHES_FOR_ONE_MEMBER
    """,
    "A client's id; a redirect address": """
        gateway.sign_in.models.MAX_CLIENT_ID_LENGTH gateway.sign_in.clients.MAX_REDIRECT_URI_LENGTH
    """,
    "Registrations of clients": """
        gateway.sign_in.views.MAX_REGISTRATIONS_FROM_ONE_ADDRESS
        gateway.sign_in.views.MAX_REGISTRATIONS
    """,
    "A client that nobody has allowed": "gateway.sign_in.clients.UNUSED_CLIENT_LIFETIME",
    "An agent's test cases": "agents.testing.cases.MAX_CASES",
    "A test case": """
        agents.testing.cases.MAX_MESSAGES agents.testing.cases.MAX_FILES
        agents.testing.cases.MAX_SAMPLES agents.testing.cases.MAX_CHECKS
        agents.testing.cases.MAX_CASE_LENGTH
    """,
    "A test's message, file or sample; a check": """
        agents.testing.cases.MAX_TEXT_LENGTH agents.testing.cases.MAX_CHECK_LENGTH
    """,
    "Crashes that one run outlasts": "runs.lifecycle.MAX_LAPSES",
    "Runs that a process works on at once": "runs.shares.MAX_ACTIVE_RUNS",
    "Queued runs": """
        runs.shares.MAX_QUEUED_OF_TRIGGER runs.shares.MAX_QUEUED_OF_MEMBER
        runs.shares.MAX_QUEUED_OF_ORGANIZATION
    """,
    "Time for a call to finish at shutdown": "pinkfish.operations.workers.GRACE_SECONDS",
    "Calls in one turn": "agents.loop.turns.MAX_CALLS_IN_A_TURN",
    "Agents and workflows that call one another": "agents.loop.delegation.MAX_DEPTH",
    "A message": "agents.conversations.MAX_MESSAGE_LENGTH",
    "Unanswered messages in a conversation": "agents.conversations.MAX_QUEUED_MESSAGES",
    "Files with a message": "agents.conversations.MAX_ATTACHMENTS",
    "A search of your chats": "agents.chat.search.MAX_SEARCH_LENGTH",
    "What one search of your chats reads": """
        agents.chat.search.MAX_SEARCHED_MESSAGES agents.chat.search.MAX_SEARCHED_CHARACTERS
    """,
    "Files given to a workflow's run; to a delegated agent": """
        workflows.file_inputs.MAX_FILES agents.loop.delegation.MAX_FILES
    """,
    "Files sent as the arguments of one call": "tools.calls.file_arguments.MAX_SENT_BYTES",
    "Pictures in one request to a model": "agents.loop.pictures.MAX_PICTURES",
    "A file's text that comes with a message": "agents.loop.pictures.MAX_QUOTED_CHARACTERS",
    "An output schema": "core.schemas.output.MAX_SCHEMA_CHARACTERS core.schemas.output.MAX_DEPTH",
    "Answers that do not fit it": "agents.loop.typed_answers.MAX_ANSWERS",
    "A file's text that the built-in router shows": """
        agents.no_model.result_markdown.MAX_FILE_CHARACTERS
    """,
    "An agent's instructions": "agents.models.agent.MAX_INSTRUCTIONS_LENGTH",
    "An agent's description": "agents.models.agent.Agent.description",
    "Earlier messages that a model sees": "agents.loop.history.MAX_EARLIER_RUNS",
    "Selected tools that a model is given outright": "tools.selection.DISCOVERY_THRESHOLD",
    "Tools that it keeps from those searches": "agents.loop.offered_tools.MAX_FOUND_TOOLS",
    "Names with `@` in a message; suggestions for one": """
        tools.discovery.mentions.MAX_MENTIONS tools.discovery.mentions.MAX_SUGGESTIONS
    """,
    "Room kept for a reply": "agents.llm.context_window.MAX_REPLY_TOKENS",
    "A tool's name for a model": "agents.llm.tool_names.MAX_NAME_LENGTH",
    "A tool's description for a model": "agents.llm.prompt.MAX_DESCRIPTION_CHARACTERS",
    "A tool's schema for a model": """
        agents.llm.prompt.MAX_SCHEMA_CHARACTERS agents.llm.schemas.MAX_DEPTH
    """,
    "The part of such a schema that is quoted to the model": """
        agents.llm.schemas.MAX_QUOTED_CHARACTERS
    """,
    "A model provider's delay": """
        agents.llm.providers.CONNECT_SECONDS agents.llm.providers.READ_SECONDS
    """,
    "The wait that a provider asks for": "agents.llm.turn.MAX_RETRY_AFTER_SECONDS",
    "Testing a model": "agents.llm.turn.CHECK_SECONDS",
    "Turns in a row whose arguments are not JSON": "agents.loop.program.MAX_UNREADABLE_TURNS",
    "A model's extra headers": "agents.llm.actions.MAX_HEADER_CHARACTERS",
    "Text that the built-in router reads": "agents.no_model.matching.MAX_READ_CHARACTERS",
    "A call's arguments": """
        tools.calls.arguments.MAX_ARGUMENT_BYTES tools.calls.arguments.MAX_ARGUMENT_DEPTH
    """,
    "`$ref`s followed in checking arguments": "core.schemas.validation.MAX_REFERENCES_FOLLOWED",
    "A result that a model sees": "tools.calls.summaries.MAX_INLINE_CHARACTERS",
    "Files in a result": "tools.calls.summaries.MAX_FILES",
    "An approval or question": "approvals.models.TIME_TO_DECIDE",
    "A text answer to a question": "approvals.cards.MAX_ANSWER_LENGTH",
    "A decision's reason": "approvals.pauses.MAX_REASON_LENGTH",
    "The name given on a public link": "approvals.public_page.MAX_NAME_LENGTH",
    "Results of a search for tools": "tools.discovery.capabilities.MAX_RESULTS",
    "A request for details": """
        tools.discovery.capabilities.MAX_ITEMS tools.discovery.capabilities.MAX_ITEM_LENGTH
    """,
    "Text that a search reads of one tool or skill": """
        tools.discovery.ranking.documents.MAX_TEXT_LENGTH
        tools.discovery.ranking.embedder.MAX_TOKENS
    """,
    "An outbound request": """
        core.outbound.MAX_RESPONSE_BYTES core.outbound.MAX_REDIRECTS core.outbound.TIMEOUT.read
    """,
    "An MCP message": "connections.client.transport.MAX_MESSAGE_BYTES",
    "A server's delay": "connections.client.pool.OPEN_SECONDS connections.client.pool.LIST_SECONDS",
    "An idle session": "connections.client.pool.IDLE_SECONDS",
    "A list of tools": """
        connections.client.session.MAX_TOOLS connections.client.session.MAX_PAGES
        connections.client.session.MAX_LISTING_BYTES
    """,
    "A tool's own name": "tools.models.MAX_TOOL_NAME_LENGTH",
    "A tool's description": "tools.servers.sync.MAX_DESCRIPTION_LENGTH",
    "Unseen changes of one tool": "tools.servers.changes.MAX_STEPS",
    "A difference between two texts, on a page": """
        approvals.text_diff.MAX_DIFF_CHARACTERS approvals.text_diff.MAX_DIFF_MARKS
    """,
    "Requests for input within one call": "connections.client.exchange.MAX_CALL_ROUNDS",
    "A server's questions at one time": """
        connections.client.exchange.MAX_QUESTIONS connections.client.exchange.MAX_QUESTION_BYTES
    """,
    "Time to answer a server's question": "connections.client.exchange.MAX_MINUTES_TO_ANSWER",
    "A prompt, a resource or a page of them, at the gateway": (
        "gateway.server_content.MAX_ANSWER_BYTES"
    ),
    "A connection's name": "connections.actions.MAX_NAME_LENGTH",
    "An API key": "connections.actions.MAX_KEY_LENGTH",
    "An OAuth sign-in": "connections.oauth.flow.ATTEMPT_LIFETIME",
    "A member's unfinished OAuth sign-ins": "connections.oauth.flow.MAX_ATTEMPTS_PER_MEMBER",
    "Scopes that a server asks to add": "connections.oauth.tokens.MAX_SCOPES_LENGTH",
    "An artifact": "tools.artifacts.MAX_ARTIFACT_BYTES",
    "An address to download": "tools.embedded.services.artifacts.MAX_URL_LENGTH",
    "Files read, queries and charts at once in a process": "core.processes.MAX_AT_ONCE",
    "A spreadsheet to read": "tools.files.content.MAX_CELLS",
    "Reading a file": """
        tools.files.reading.MAX_SECONDS tools.files.reading.MAX_MEMORY_BYTES
        tools.files.parsing.MAX_TEXT_CHARACTERS
    """,
    "An Office file that unpacks greatly": """
        tools.files.office.MAX_PACKING_RATIO tools.files.office.MAX_OVERPACKED_BYTES
    """,
    "A row of a workbook": "tools.files.workbooks.MAX_COLUMNS",
    "A docx to read": "tools.files.documents.MAX_PARAGRAPHS",
    "A PDF": "tools.files.pdf_files.MAX_PAGES",
    "A picture": "tools.files.pictures.MAX_PIXELS",
    "OCR of a file": "tools.files.reading.MAX_OCR_PAGES tools.files.reading.MAX_OCR_SECONDS_A_PAGE",
    "An xlsx to write": """
        tools.files.writing.workbooks.MAX_ROWS
        tools.files.writing.workbooks.MAX_COLUMNS tools.files.writing.workbooks.MAX_CELL_CHARACTERS
    """,
    "A whole number in an xlsx": "tools.files.writing.workbooks.MAX_EXACT_NUMBER",
    "A docx to write": """
        tools.files.writing.documents.MAX_WRITTEN_BLOCKS
        tools.files.writing.documents.MAX_WRITTEN_CELLS
    """,
    "A pptx to write": "tools.files.writing.slides.MAX_SLIDES",
    "A query": """
        tools.embedded.services.data_analysis.MAX_SQL_CHARACTERS
        tools.embedded.services.data_analysis.MAX_TABLES tools.tables.table.MAX_TABLE_COLUMNS
    """,
    "A chart": """
        tools.embedded.services.data_analysis.MAX_CHART_ROWS tools.tables.charts.MAX_SIDE_PIXELS
    """,
    "The work of a query or chart": """
        tools.embedded.analysis.MAX_SECONDS tools.embedded.analysis.MAX_MEMORY_BYTES
    """,
    "A script": "tools.embedded.services.code_execution.MAX_CODE_CHARACTERS",
    "A script's computing": """
        tools.embedded.sandbox.workers.MAX_COMPUTE_SECONDS
        tools.embedded.sandbox.workers.MAX_MEMORY_BYTES
    """,
    "A script's printing and sleeping": """
        tools.embedded.sandbox.segment.MAX_OUTPUT_CHARACTERS
        tools.embedded.sandbox.segment.MAX_SLEEP_SECONDS
    """,
    "A script's data when it calls a tool": "tools.embedded.sandbox.segment.MAX_DUMP_BYTES",
    "A script's calls": """
        tools.embedded.sandbox.runner.MAX_CALLS tools.embedded.sandbox.runner.MAX_SAVED_BYTES
    """,
    "A tool's answer to a script": "tools.embedded.sandbox.runner.MAX_ANSWER_DEPTH",
    "A script's result": "tools.embedded.sandbox.script.MAX_VALUE_CHARACTERS",
    "Scripts that compute at once in a process": """
        tools.embedded.sandbox.workers.MAX_WORKERS
        tools.embedded.sandbox.workers.MAX_WORKERS_OF_A_MEMBER
    """,
    "A script's wait for its turn": "tools.embedded.sandbox.workers.MAX_WAIT_SECONDS",
    "An agent's memory of a person": """
        tools.embedded.services.agent_memory.MAX_MEMORIES
        tools.embedded.services.agent_memory.MAX_TEXT_CHARACTERS
        tools.embedded.models.MAX_KEY_CHARACTERS
    """,
    "A question": """
        tools.embedded.services.chat.MAX_QUESTION_CHARACTERS
        tools.embedded.services.chat.MAX_OPTIONS tools.embedded.services.chat.MAX_OPTION_CHARACTERS
        tools.embedded.services.chat.MAX_FORM_FIELDS
    """,
    "A web search": """
        tools.embedded.services.web_search.MAX_QUERY_CHARACTERS
        tools.embedded.services.web_search.MAX_RESULTS
    """,
    "SearXNG's answer": "tools.embedded.services.web_search.MAX_ANSWER_BYTES",
    "A search engine's delay, without SearXNG": """
        tools.embedded.services.web_search.KEYLESS_SECONDS
    """,
    "A search result's snippet": "tools.embedded.services.web_search.MAX_SNIPPET_CHARACTERS",
    "A file": "tools.resources.files.MAX_FILE_BYTES",
    "A filestore or knowledge base": """
        tools.resources.files.MAX_FILES tools.resources.files.MAX_TOTAL_BYTES
    """,
    "A file edited in the browser": "tools.resources.views.files.MAX_EDITED_BYTES",
    "A knowledge base": "tools.resources.knowledge.passages.MAX_PASSAGES",
    "Tries at a document": "tools.resources.knowledge.indexing.MAX_ATTEMPTS",
    "A passage": "tools.resources.knowledge.passages.MAX_PASSAGE_CHARACTERS",
    "A passage's heading": "tools.resources.knowledge.passages.MAX_HEADING_CHARACTERS",
    "A search of a knowledge base": "tools.embedded.services.knowledge_base.MAX_PASSAGES_RETURNED",
    "A datastore": """
        tools.resources.datastore.records.MAX_RECORDS tools.resources.datastore.rows.MAX_COLUMNS
        tools.resources.datastore.records.MAX_TOTAL_CHARACTERS
    """,
    "A record": """
        tools.resources.datastore.rows.MAX_RECORD_CHARACTERS
        tools.resources.datastore.rows.MAX_NAME_CHARACTERS
        tools.resources.datastore.rows.MAX_KEY_CHARACTERS
    """,
    "A filter": """
        tools.embedded.services.datastore.MAX_CONDITIONS
        tools.embedded.services.datastore.MAX_RETURNED
    """,
    "An import": """
        tools.resources.datastore.imports.MAX_IMPORT_BYTES
        tools.tables.layout.MAX_LINES_ABOVE
    """,
    "Reading an import, or writing an export": """
        tools.resources.datastore.imports.MAX_SECONDS
        tools.resources.datastore.imports.MAX_MEMORY_BYTES
    """,
    "Tries at an import": "tools.resources.datastore.imports.MAX_ATTEMPTS",
    "An imported number or date": """
        tools.tables.cell_parsing.MAX_DIGITS
        tools.tables.cell_parsing.MAX_SPELLING_CHARACTERS
    """,
    "A skill": """
        tools.skills.models.MAX_DESCRIPTION_LENGTH tools.skills.models.MAX_INSTRUCTIONS_LENGTH
        tools.skills.models.MAX_PATH_LENGTH
    """,
    "`SKILL.md`": """
        tools.skills.bundles.MAX_FILE_BYTES tools.skills.bundles.MAX_FRONT_MATTER_LENGTH
        tools.skills.bundles.MAX_FRONT_MATTER_DEPTH
    """,
    "A skill's zip": "tools.skills.bundles.MAX_BUNDLE_BYTES tools.skills.bundles.MAX_FILES",
    "Skills that a model is told of": "tools.skills.matching.MAX_LISTED_SKILLS",
    "A workflow": """
        workflows.definition.MAX_STEPS workflows.definition.MAX_INPUTS
        workflows.definition.MAX_GROUP_DEPTH workflows.definition.MAX_DEFINITION_WEIGHT
    """,
    "A workflow's YAML in the editor": "workflows.editor.drafts.MAX_TEXT_LENGTH",
    "A reference": """
        workflows.expressions.MAX_EXPRESSION_LENGTH workflows.expressions.MAX_EXPRESSION_DEPTH
    """,
    "What references produce": "workflows.values.MAX_WEIGHT",
    "A step's `retry`": """
        workflows.definition.MAX_ATTEMPTS workflows.definition.MAX_RETRY_SECONDS
    """,
    "A step's `at_once`": "workflows.definition.MAX_AT_ONCE",
    "A step's `approvers`": "workflows.definition.MAX_STEP_APPROVERS",
    "A sample": "workflows.dry_runs.MAX_SAMPLE_LENGTH",
    "A conversation that is saved as a workflow": """
        workflows.from_chat.conversation.MAX_CALLS workflows.from_chat.finder.MAX_SECONDS
    """,
    "Runs resumed at once": "workflows.resume_views.MAX_RESUMED_AT_ONCE",
    "A Wait": "workflows.waiting.MAX_WAIT_DAYS",
    "YAML that Coworker or a token saves": "workflows.builder.service.MAX_YAML_LENGTH",
    "Drafts that they made for a member, and nobody published": """
        workflows.builder.saving.MAX_UNPUBLISHED_DRAFTS
    """,
    "Their saves; their tests, for a member": """
        workflows.builder.service.MAX_SAVES workflows.builder.service.MAX_TESTS
    """,
    "One of their tests": "workflows.builder.testing.MAX_TEST_SECONDS",
    "What they are told of a run": """
        workflows.builder.testing.MAX_CALLS_TOLD workflows.builder.testing.MAX_VALUE_TOLD
    """,
    "What `builder_list_drafts` lists": "workflows.builder.service.MAX_LISTED",
    "A step's items": "workflows.steps.MAX_ITEMS",
    "A caller's body": "triggers.callers.admission.MAX_BODY_BYTES",
    "`?wait=`, or an A2A call that waits": "triggers.callers.run_responses.MAX_WAIT_SECONDS",
    "An Agent API or A2A stream": "triggers.callers.deferred_responses.MAX_STREAM_SECONDS",
    "A conversation read by Agent API": "triggers.agent_api.views.MAX_MESSAGES_LISTED",
    "An A2A message": """
        triggers.a2a.message_parts.MAX_PARTS triggers.a2a.json_rpc.MAX_DEPTH
        triggers.a2a.models.MAX_ID_LENGTH
    """,
    "Files within an A2A answer": "triggers.a2a.task_format.MAX_INLINE_BYTES",
    "An A2A connect link": "triggers.a2a.connect_links.LIFETIME",
    "A caller's tries to connect": "triggers.a2a.pages.TRIES",
    "An identity token": """
        triggers.callers.verification.MAX_TOKEN_LENGTH
        triggers.callers.verification.CLOCK_SKEW_SECONDS
    """,
    "An identity provider's key set": "triggers.callers.verification.MAX_KEY_SET_BYTES",
    "How long those keys are cached": "triggers.callers.verification.KEEP_KEYS_SECONDS",
    "Refusals in a trigger's history": "triggers.firing.start.MAX_REFUSALS_KEPT",
    "The reason of each": "triggers.firing.start.MAX_REFUSAL_LENGTH",
    "A list in a trigger's settings": """
        triggers.pages.setting_fields.MAX_ENTRIES triggers.pages.setting_fields.MAX_ENTRY_CHARACTERS
    """,
    "A trigger's message": "triggers.pages.setting_fields.MAX_MESSAGE_CHARACTERS",
    "A trigger's secret": "triggers.pages.setting_fields.MAX_SECRET_LENGTH",
    "A trigger's approvers without a login": "triggers.firing.outside_approvers.MAX_ADDRESSES",
    "A signed event": "triggers.app_events.views.MAX_EVENT_BYTES",
    "An event's or a mail's text for an agent": "triggers.firing.start.MAX_TEXT_CHARACTERS",
    "Minutes between polls": "triggers.app_events.forms.MAX_MINUTES",
    "Pages that one poll reads": "triggers.app_events.polling.MAX_PAGES",
    "Recipients of a trigger's output": "triggers.delivery.recipients.MAX_RECIPIENTS",
    "Files sent with it": """
        triggers.delivery.sending.MAX_FILES triggers.delivery.sending.MAX_FILE_BYTES
    """,
    "Tries to send it": "triggers.delivery.sending.MAX_TRIES",
    "Items in a poll": "triggers.app_events.polled_tool.MAX_ITEMS",
    "Runs that one poll starts": "triggers.app_events.polling.MAX_RUNS_A_POLL",
    "Items that a poll remembers": "triggers.app_events.polling.MAX_KEYS_KEPT",
    "A mail": """
        triggers.email.reading.MAX_MAIL_BYTES triggers.email.reading.MAX_PARTS
        triggers.email.reading.MAX_DEPTH triggers.email.reading.MAX_ATTACHMENTS
        triggers.email.reading.MAX_HTML_CHARACTERS
    """,
    "A mail's header": "triggers.email.reading.MAX_HEADER_CHARACTERS",
    "A mail service's post": "triggers.email.mail_services.MAX_POST_BYTES",
    "Recipients in that post": "triggers.email.mail_services.MAX_RECIPIENTS",
    "DKIM signatures of a mail's author": "triggers.email.sender_verification.MAX_SIGNATURES",
    "The wait for a DKIM key": "triggers.email.sender_verification.DNS_SECONDS",
    "SMTP connections": """
        triggers.email.smtp_listener.MAX_CONNECTIONS
        triggers.email.smtp_listener.MAX_CONNECTIONS_A_PEER
        triggers.email.smtp_listener.MAX_COMMANDS_OF_A_KIND
        triggers.email.smtp_listener.IDLE_SECONDS
    """,
    "Recipients of a mail by SMTP": "triggers.email.smtp_listener.MAX_RECIPIENTS",
    "Lines of a mail by SMTP": "triggers.email.reading.MAX_LINES",
    "Replies to one sender on one subject": "triggers.email.delivery.MAX_REPLIES",
    "A reply": "triggers.chat_apps.posts.MAX_REPLY_CHARACTERS",
    "A Slack message's files": """
        triggers.chat_apps.attachments.MAX_FILES triggers.chat_apps.attachments.MAX_BYTES
    """,
    "One person's messages that wait for a thread's starter": """
        triggers.chat_apps.repliers.MAX_WAITING_MESSAGES
    """,
    "The link with which a member links a chat account": "triggers.chat_apps.people.OFFER_LASTS",
    "A message's wait for a worker": "triggers.chat_apps.worker.STALE_AFTER",
    "Trying to post a reply": """
        triggers.chat_apps.outbox.GIVE_UP_AFTER triggers.chat_apps.work_queue.MAX_BACKOFF_SECONDS
    """,
    "Recognizing an event that is sent again": "triggers.chat_apps.tasks.KEEP_EVENTS",
    "An idle thread": "triggers.chat_apps.tasks.KEEP_IDLE_THREADS",
    "Agents in the shared bot's list": "triggers.chat_apps.shared_bot.MAX_AGENTS_LISTED",
    "An agent's name, typed before a colon": "triggers.chat_apps.shared_bot.MAX_NAME_LENGTH",
    "A Slack message": "triggers.slack.kind.MAX_MESSAGE_LENGTH",
    "The age of a Slack message to the shared bot": "triggers.slack.kind.MAX_MESSAGE_AGE",
    "A Slack card": """
        triggers.slack.blocks.MAX_BLOCKS triggers.slack.blocks.MAX_CARD_TEXT
        triggers.slack.blocks.MAX_TEXT triggers.slack.blocks.MAX_OPTIONS
    """,
    "A Teams message": "triggers.teams.markup.MAX_MARKDOWN_LENGTH",
    "Its formatting": "triggers.teams.markup.MAX_MARKUP_BYTES",
    "A Teams card": "triggers.teams.adaptive_cards.MAX_CARD_BYTES",
    "Looking for a person in a team": """
        triggers.teams.client.MAX_PAGES triggers.teams.client.PAGE_SIZE
    """,
    "The clock skew of a token from Teams": "triggers.teams.authentication.CLOCK_SKEW_SECONDS",
    "Slack's delay": "triggers.slack.client.TIMEOUT_SECONDS",
    "Teams' delay": "triggers.teams.client.TIMEOUT_SECONDS",
    "The wait that either asks for": "triggers.chat_apps.bots.MAX_WAIT_SECONDS",
    "A write's wait for SQLite": "core.db.sqlite.base.WAIT_SECONDS",
    "Markdown": "core.web.markdown.MAX_MARKDOWN_CHARACTERS",
    "A file's preview": """
        tools.files.preview.MAX_CHARACTERS tools.files.preview.MAX_BLOCKS
        tools.files.preview.MAX_TABLES tools.files.preview.MAX_ROWS
        tools.files.preview.MAX_COLUMNS tools.files.preview.MAX_CELL_CHARACTERS
    """,
    "A form made from a schema": """
        core.schemas.forms.MAX_FIELDS core.schemas.fields.MAX_CHECKBOXES
        core.schemas.shapes.MAX_UNWRAPPINGS
    """,
    "JSON typed into a form": "core.schemas.fields.MAX_JSON_DEPTH",
    "Arguments on an approval card": "approvals.argument_display.MAX_LIST_DEPTH",
    "The built-in router's offers": """
        agents.no_model.router.MAX_MATCHES agents.no_model.router.MAX_OPTIONS
        agents.no_model.router.MAX_SUMMARY_CHARACTERS
    """,
    "The built-in router's results": """
        agents.no_model.result_markdown.MAX_ROWS agents.no_model.result_markdown.MAX_CELL_CHARACTERS
    """,
    "Their shape": """
        agents.no_model.result_markdown.MAX_COLUMNS agents.no_model.result_markdown.MAX_NESTING
    """,
    "An access preview": "pinkfish.access_preview.preview.MAX_PEOPLE_SHOWN",
    "A loop on a run's page": "runs.display.layouts.MAX_LOOP_CALLS_LISTED",
    "The workflow editor's search": "workflows.editor.palette.MAX_TOOLS_SHOWN",
}
