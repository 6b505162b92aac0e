// Discover, read the schema and invoke, with nothing but fetch: node bare_client.mjs ADDRESS TOKEN
const [address, token] = process.argv.slice(2);

async function post(server, name, given) {
  const response = await fetch(`${address}/${server}`, {
    method: "POST",
    headers: {
      Authorization: `Bearer ${token}`,
      "Content-Type": "application/json",
      Accept: "application/json",
    },
    body: JSON.stringify({ jsonrpc: "2.0", method: "tools/call", params: { name, arguments: given }, id: 1 }),
  });
  return (await response.json()).result.structuredContent;
}

const request = "search the web for AI news";
const [best] = (await post("pinkfish-sidekick", "capabilities_discover", { request })).tools;
const details = await post("pinkfish-sidekick", "capability_details", { items: [best.name] });
const found = await post(best.serverName, best.name, { q: "latest AI news 2026" });
console.log(JSON.stringify({ best, details, found }));
