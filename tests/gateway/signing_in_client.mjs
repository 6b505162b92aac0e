// The official TypeScript client, signing in: node signing_in_client.mjs URL TOOL
// It prints the page to open, and then the tool's result, once before and once after a renewal.
import { once } from "node:events";
import { createServer } from "node:http";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, name] = process.argv.slice(2);
const listener = createServer((_, response) => response.end("Signed in")).listen(0, "127.0.0.1");
await once(listener, "listening");
const redirectUrl = `http://127.0.0.1:${listener.address().port}/callback`;
const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "TypeScript", redirect_uris: [redirectUrl] },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  redirectToAuthorization: (page) => console.log(String(page)),
};
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const client = new Client({ name: "tests", version: "1" });
const [first, callback] = [newTransport(), once(listener, "request")];
await client.connect(first).catch((error) => {
  if (!(error instanceof UnauthorizedError)) throw error;
});
const [request] = await callback;
await first.finishAuth(new URL(request.url, redirectUrl).searchParams.get("code"));
await client.connect(newTransport());
const before = await client.callTool({ name, arguments: {} });
kept.tokens.access_token = "expired";
console.log(JSON.stringify([before, await client.callTool({ name, arguments: {} })]));
process.exit();
