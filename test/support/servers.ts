// Real monitoring servers and proxies, on loopback, for the current test.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { freePorts } from "./ports.js";
import { eventually } from "./processes.js";
import { findProgram } from "./programs.js";
import { scratch } from "./scratch.js";

export const findJaeger = () => findProgram("jaeger-all-in-one", { conda: ["jaeger"] });
export const findNginx = () => findProgram("nginx", { debian: ["nginx"] });
export const findPrometheus = (name) => findProgram(name, { debian: ["prometheus"], conda: ["prometheus"] });

/** Resolves once `readyUrl` answers. */
async function startServer(program, args, readyUrl) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH }, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  let said = "";
  child.stderr.on("data", (text) => (said = (said + text).slice(-4_000)));
  onTestFinished(() => (child.kill("SIGKILL"), exited));
  await eventually(`${program} to answer`, async () => {
    if (child.exitCode !== null) throw new Error(`${program} ended: ${said}`);
    return (await fetch(readyUrl).catch(() => undefined))?.ok;
  });
}

/** This Jaeger has no OTLP port, so `env` makes services export to it as to Zipkin. */
export async function startJaeger() {
  const listeners = [
    ...["query.http-server", "collector.zipkin", "query.grpc-server", "admin.http"].map((name) => `${name}.host-port`),
    ...["collector.grpc-server", "collector.http-server", "http-server"].map((name) => `${name}.host-port`),
    ...["jaeger-binary", "jaeger-compact", "zipkin-compact"].map((name) => `processor.${name}.server-host-port`),
  ];
  const addresses = (await freePorts(listeners.length)).map((port) => `127.0.0.1:${port}`);
  const url = `http://${addresses[0]}`;
  const flags = listeners.map((name, at) => `--${name}=${addresses[at]}`);
  await startServer(findJaeger(), [...flags, "--collector.queue-size=20000"], `${url}/api/services`);
  return {
    url,
    env: { OTEL_TRACES_EXPORTER: "zipkin", OTEL_EXPORTER_ZIPKIN_ENDPOINT: `http://${addresses[1]}/api/v2/spans` },
    trace: async (traceId) => (await (await fetch(`${url}/api/traces/${traceId}`)).json()).data?.[0],
  };
}

/** Returns the function that runs a query. */
export async function startPrometheus(targets) {
  const scrape = { job_name: "lockstep", static_configs: [{ targets }] };
  const folder = scratch({
    config: JSON.stringify({ global: { scrape_interval: "500ms" }, scrape_configs: [scrape] }),
  });
  const address = `127.0.0.1:${(await freePorts(1))[0]}`;
  const flags = [`--config.file=${join(folder, "config")}`, `--storage.tsdb.path=${join(folder, "data")}`];
  await startServer(
    findPrometheus("prometheus"),
    [...flags, `--web.listen-address=${address}`],
    `http://${address}/-/ready`,
  );
  return async (query) => {
    const { data, error } = await (
      await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`)
    ).json();
    if (error) throw new Error(`${query}: ${error}`);
    return data.result.map(({ metric, value }) => ({ ...metric, value: Number(value[1]) }));
  };
}

/** An nginx at `address` that takes HTTP/2 and nothing else. `paths` gives those of the requests that have ended. */
export async function startGrpcProxy(address, target) {
  const ready = `127.0.0.1:${(await freePorts(1))[0]}`;
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
  const config = `daemon off; master_process off; pid pid; error_log stderr; events {}
    http {
      ${temporary.join(" ")}
      log_format path $uri;
      server { listen ${ready}; access_log off; return 200; }
      server { listen ${address} http2; access_log paths path; client_max_body_size 0; location / { grpc_pass ${target}; } }
    }`;
  const folder = scratch({ config });
  await startServer(findNginx(), ["-p", folder, "-c", "config", "-e", "stderr"], `http://${ready}`);
  return { paths: () => readFileSync(join(folder, "paths"), "utf8").split("\n").slice(0, -1) };
}
