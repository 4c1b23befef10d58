// One of the official TypeScript clients. Each line that comes in is a call, and each that goes out its result.
import { createInterface } from "node:readline";

const [kind, url] = process.argv.slice(2);
const about = { name: "agent", version: "1" };
const options = { requestInit: { headers: { Authorization: `Bearer ${process.env.TOKEN}` } } };
let client, transport;
if (kind === "sdk") {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  [client, transport] = [new Client(about), new StreamableHTTPClientTransport(new URL(url), options)];
} else {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  client = new Client(about, { versionNegotiation: { mode: kind } });
  transport = new StreamableHTTPClientTransport(new URL(url), options);
}
await client.connect(transport);
const revision = client.getNegotiatedProtocolVersion?.() ?? transport.protocolVersion;
console.log(JSON.stringify({ revision, tools: (await client.listTools()).tools }));
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await client.callTool(JSON.parse(line))));
}
await client.close();
