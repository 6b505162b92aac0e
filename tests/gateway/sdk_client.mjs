// The official TypeScript client: node sdk_client.mjs URL TOKEN TOOL…
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, token, ...names] = process.argv.slice(2);
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
const client = new Client({ name: "tests", version: "1" });
const errors = [];
client.onerror = (error) => errors.push(String(error));
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
const listed = (await client.listTools()).tools.map((tool) => tool.name);
const results = [];
for (const name of names) results.push(await client.callTool({ name, arguments: {} }));
console.log(JSON.stringify({ listed, results, errors }));
await client.close();
