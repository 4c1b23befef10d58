// Takes a dispute through its gate. foureyes.d.ts is generated from the API's OpenAPI document.
import createClient from "openapi-fetch";
import type { components, paths } from "./foureyes.js";

type Problem = components["schemas"]["Problem"];

function valueOf<T>(reply: { data?: T; error?: Problem }): T {
  if (reply.data === undefined) throw new Error(reply.error?.detail);
  return reply.data;
}

export async function refund(baseUrl: string, makerToken: string, checkerToken: string) {
  const as = (token: string) => createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${token}` } });
  const [maker, checker] = [as(makerToken), as(checkerToken)];

  const amount = { amount: "19.99", currency: "USD" };
  const input = { dispute_id: "TS-1", account: "12346", amount, reason: "Charged twice." };
  const { run_id } = valueOf(
    await maker.POST("/v1/runs", {
      params: { header: { "Idempotency-Key": input.dispute_id } },
      body: { workflow: "dispute", input },
    }),
  );
  const rest = async () =>
    valueOf(await maker.GET("/v1/runs/{run_id}", { params: { path: { run_id }, query: { wait: 60 } } }));
  valueOf(await maker.POST("/v1/events", { body: { event: "document", run_id, input: { text: "See page 2." } } }));
  await rest();

  const [gate] = valueOf(await checker.GET("/v1/gates", { params: { query: { run_id } } })).items;
  const vote = {
    params: { path: { gate_id: gate.gate_id } },
    body: { choice: "approve", digest: gate.digest, reason: "It was." },
  } as const;
  const refusal = (await maker.POST("/v1/gates/{gate_id}/votes", vote)).error;
  valueOf(await checker.POST("/v1/gates/{gate_id}/votes", vote));

  // @ts-expect-error The types know a vote's choices.
  const mistake: components["schemas"]["Vote"]["choice"] = "maybe";

  return { refusal: refusal?.code, ending: (await rest()).stop_reason };
}
