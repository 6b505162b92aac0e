# Taken from documentation: no entry has been tried against the real service.
# `source` is the vendor's own page or repository, read as a stored copy.
# `unconfirmed` names what the vendor's documentation did not confirm.
# `issuer` and `assume_pkce` are explained in docs/admins/oauth.md. A comment names the source.
# An API key is sent as a bearer token.

- slug: slack
  name: Slack
  description: Search conversations, read channels and send messages.
  url: https://mcp.slack.com/mcp
  auth: oauth
  # github.com/microsoft/vscode/issues/293533
  issuer: https://slack.com
  needs_registered_client: true
  scopes:
    - search:read.public
    - search:read.private
    - search:read.users
    - channels:history
    - groups:history
    - users:read
    - chat:write
  steps:
    - Create an internal app for your workspace at api.slack.com/apps, and switch on its MCP setting.
    - Give the app Pinkfish's redirect address, and the listed scopes as user token scopes.
    - Have a workspace admin approve the app.
    - Enter the app's client ID and secret in Pinkfish.
  source: https://docs.slack.dev/ai/slack-mcp-server

- slug: gmail
  name: Gmail
  description: Search and read mail, and write drafts. A developer preview that does not send.
  url: https://gmailmcp.googleapis.com/mcp/v1
  auth: oauth
  needs_registered_client: true
  scopes:
    - https://www.googleapis.com/auth/gmail.readonly
    - https://www.googleapis.com/auth/gmail.compose
  steps:
    - Enroll a Google Cloud project in the Google Workspace Developer Preview Program.
    - In that project, enable the Gmail API and the Gmail MCP API.
    - &google-client >-
      Add the listed scopes to the consent screen, and create a web OAuth client with Pinkfish's
      redirect address. If Google asks, mark the client as used by an AI agent.
    - &enter-client Enter the client ID and secret in Pinkfish.
  source: &google-source https://developers.google.com/workspace/guides/configure-mcp-servers

- slug: google-drive
  name: Google Drive
  description: Find, read and create files. A developer preview.
  url: https://drivemcp.googleapis.com/mcp/v1
  auth: oauth
  needs_registered_client: true
  scopes:
    - https://www.googleapis.com/auth/drive.readonly
    - https://www.googleapis.com/auth/drive.file
  steps:
    - Enroll a Google Cloud project in the Google Workspace Developer Preview Program.
    - In that project, enable the Google Drive API and the Drive MCP API.
    - *google-client
    - *enter-client
  source: *google-source

- slug: google-calendar
  name: Google Calendar
  description: Read calendars, events and free time. A developer preview.
  url: https://calendarmcp.googleapis.com/mcp/v1
  auth: oauth
  needs_registered_client: true
  scopes:
    - https://www.googleapis.com/auth/calendar.calendarlist.readonly
    - https://www.googleapis.com/auth/calendar.events.freebusy
    - https://www.googleapis.com/auth/calendar.events.readonly
  steps:
    - Enroll a Google Cloud project in the Google Workspace Developer Preview Program.
    - In that project, enable the Google Calendar API and the Google Calendar MCP API.
    - *google-client
    - *enter-client
  source: *google-source

- slug: salesforce
  name: Salesforce
  description: Query, create, change and delete records, with each person's own permissions.
  url: https://api.salesforce.com/platform/mcp/v1/platform/sobject-all
  auth: oauth
  needs_registered_client: true
  scopes: [mcp_api, refresh_token]
  # github.com/forcedotcom/mcp-hosted/issues/44
  issuer: https://login.salesforce.com
  steps:
    - In Salesforce Setup, open MCP Servers and activate sobject-all.
    - Create an External Client App with OAuth on. A Connected App will not work.
    - Give it the listed scopes, and Pinkfish's redirect address as its callback URL.
    - Enter its consumer key in Pinkfish as the client ID, with its secret if the app requires one.
    - For a sandbox, put sandbox/ after v1/ in the server's address, and state its issuer.
  source: https://developer.salesforce.com/docs/platform/hosted-mcp-servers/guide/server-urls.html

- slug: hubspot
  name: HubSpot
  description: Work with the contacts, companies and deals in your CRM.
  url: https://mcp.hubspot.com
  auth: oauth
  needs_registered_client: true
  steps:
    - In HubSpot's Development area, create an MCP connector (also called an MCP auth app).
    - Give it Pinkfish's redirect address. It takes no scopes; people choose as they connect.
    - *enter-client
  source: https://developers.hubspot.com/docs/apps/developer-platform/build-apps/create-a-custom-mcp-connector

- slug: jira
  name: Jira and Confluence
  description: Search, create and update work items and pages on Atlassian Cloud.
  # Without tools=all, the server lists a few tools and hides the rest behind its own search.
  url: https://mcp.atlassian.com/v2/mcp?tools=all
  auth: oauth
  # github.com/atlassian/atlassian-mcp-server/issues/205
  issuer: https://auth.atlassian.com
  steps:
    - If your Atlassian organization limits which domains may connect, allow Pinkfish's.
    - Have a site admin connect first. After that, other members can.
  # Dynamic registration: support.atlassian.com/rovo/kb/
  # rovo-mcp-tool-execution-fails-with-generic-error-during-oauth-authentication
  source: https://github.com/atlassian/atlassian-mcp-server

- slug: notion
  name: Notion
  description: Search, read and write the pages and databases of a workspace.
  url: https://mcp.notion.com/mcp
  auth: oauth
  steps:
    - Connect, sign in to Notion and choose the workspace.
  source: https://developers.notion.com/guides/mcp/build-mcp-client

- slug: github
  name: GitHub
  description: Work with repositories, issues, pull requests and Actions.
  url: https://api.githubcopilot.com/mcp/
  auth: api_key
  steps:
    - In GitHub's developer settings, create a personal access token for the repositories you need.
    - Connect, and paste the token as the API key.
    - To sign in with OAuth instead, register a GitHub App and add the server with its client.
  source: https://github.com/github/github-mcp-server/blob/main/docs/host-integration.md

- slug: linear
  name: Linear
  description: Find, create and update issues, projects and documents.
  url: https://mcp.linear.app/mcp
  auth: oauth
  steps:
    - Connect, and sign in to Linear.
  source: https://linear.app/docs/mcp

- slug: stripe
  name: Stripe
  description: Work with the payments and billing of a Stripe account.
  url: https://mcp.stripe.com
  auth: oauth
  steps:
    - Have a Stripe administrator enable MCP access in the Dashboard.
    - Connect, and sign in to Stripe.
  source: https://docs.stripe.com/mcp
  unconfirmed: That no app needs registering, which only other clients report.

- slug: exa
  name: Exa
  description: Search the web and read pages.
  url: https://mcp.exa.ai/mcp
  auth: none
  steps:
    - No account is needed, but Exa limits the rate. For more, add the server with an Exa API key.
  source: https://github.com/exa-labs/exa-mcp-server

- slug: microsoft-learn
  name: Microsoft Learn
  description: Search Microsoft's product documentation.
  url: https://learn.microsoft.com/api/mcp
  auth: none
  steps:
    - No account is needed.
  source: https://github.com/MicrosoftDocs/mcp
