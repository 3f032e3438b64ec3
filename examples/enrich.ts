// Asks an HTTP server about every row, and goes easy on it.
//
//   lockstep run examples/enrich.ts --input addresses.csv --param url=http://127.0.0.1:8080/geocode --output located
import { map, RetryableError } from "lockstep";
import { z } from "zod";

export default map({
  params: z.object({ url: z.url() }),
  row: z.object({ id: z.number(), address: z.string() }),
  concurrency: 16,
  callsPerSecond: 500,
  timeoutMs: 5_000,
  retries: 6,
  toleratedFailures: 100,

  async each(row, { params, key, signal }) {
    const headers = { "content-type": "application/json", "idempotency-key": key };
    try {
      const response = await fetch(params.url, { method: "POST", headers, body: JSON.stringify(row), signal });
      const text = await response.text();
      if (response.ok) return { ...row, ...JSON.parse(text) };
      const problem = `The server answered ${response.status}: ${text}`;
      if (response.status !== 429 && response.status < 500) throw new Error(problem);
      throw new RetryableError(problem, { retryAfterMs: 1_000 * Number(response.headers.get("retry-after")) });
    } catch (cause) {
      // This is how fetch reports a connection that fails.
      throw cause instanceof TypeError ? new RetryableError("The server is out of reach.", { cause }) : cause;
    }
  },
});
