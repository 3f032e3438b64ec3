// What a real API server cannot be made to do at will. test/deploy has the rest.
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { scratch } from "../../../test/support/scratch.js";
import { KubernetesApi } from "./kubernetes-api.js";

async function apiServing(handle) {
  const server = createServer(handle).listen(0, "127.0.0.1");
  await once(server, "listening");
  const cluster = { server: `http://127.0.0.1:${server.address().port}`, "insecure-skip-tls-verify": true };
  const config = {
    ...{ clusters: [{ name: "a", cluster }], users: [{ name: "a", user: {} }], "current-context": "a" },
    contexts: [{ name: "a", context: { cluster: "a", user: "a" } }],
  };
  vi.stubEnv("KUBECONFIG", join(scratch({ config: JSON.stringify(config) }), "config"));
  onTestFinished(() => (vi.unstubAllEnvs(), server.close().closeAllConnections()));
  return new KubernetesApi("jobs");
}

test("throttling gives its words and its Retry-After", async () => {
  const api = await apiServing((_request, response) =>
    response.writeHead(429, { "retry-after": "3", "content-type": "text/plain" }).end("Too many requests.\n"),
  );
  await expect(api.create({})).rejects.toMatchObject({
    message: "Kubernetes refuses to create a Pod (429): Too many requests.",
    retryAfterMs: 3_000,
  });
});

test("a listing follows its pages", async () => {
  const api = await apiServing((request, response) => {
    const isFirst = !request.url.includes("continue=next");
    const metadata = { resourceVersion: "7", continue: isFirst ? "next" : "" };
    const items = [{ metadata: { name: isFirst ? "a" : "b" } }];
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ metadata, items }));
  });
  expect(await api.list()).toMatchObject({ version: "7", pods: ["a", "b"].map((name) => ({ metadata: { name } })) });
});

const answering = (code, reason, message) => (_request, response) =>
  response
    .writeHead(code, { "content-type": "application/json" })
    .end(JSON.stringify({ kind: "Status", reason, message }));

test("a Pod that exists already has been created, and one that met a quota's conflict has not", async () => {
  await (await apiServing(answering(409, "AlreadyExists", 'pods "a" already exists'))).create({});
  const api = await apiServing(answering(409, "Conflict", "Operation cannot be fulfilled on resourcequotas"));
  await expect(api.create({})).rejects.toThrow("(409): Operation cannot be fulfilled on resourcequotas.");
});

test("a 401 says whose credentials to check, for a call and for a watch", async () => {
  const api = await apiServing(answering(401, "Unauthorized", "Unauthorized"));
  const advice = /\(401\): it does not accept the resource-manager's credentials.*KUBECONFIG/;
  await expect(api.list()).rejects.toThrow(advice);
  await expect(api.watch("1", new AbortController().signal, () => undefined)).rejects.toThrow(advice);
});

test("a proxy's answer that only claims to be JSON keeps its status", async () => {
  const api = await apiServing((_request, response) =>
    response.writeHead(502, { "content-type": "application/json" }).end("Bad gateway"),
  );
  await expect(api.delete("a")).rejects.toThrow("Kubernetes refuses to delete a Pod (502): Bad gateway.");
});

test("a listing whose pages do not advance is an error", async () => {
  const api = await apiServing((_request, response) =>
    response.writeHead(200, { "content-type": "application/json" }).end('{"metadata":{"continue":"same"},"items":[]}'),
  );
  await expect(api.list()).rejects.toThrow("the same page");
});
