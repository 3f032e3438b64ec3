// A real PostgreSQL on loopback, for the current test.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import pg from "pg";
import { onTestFinished } from "vitest";
import { freePorts } from "./ports.js";
import { eventually } from "./processes.js";
import { findProgram } from "./programs.js";
import { scratch } from "./scratch.js";

export const findPostgres = (name = "postgres") => findProgram(name, { conda: ["postgresql"] });

/** PostgreSQL refuses to run as root. In a user namespace it has another id, and still reaches the checkout's files. */
function commandFor(name, args) {
  const words = [findPostgres(name), ...args];
  const all = process.getuid() === 0 ? ["unshare", "--user", "--map-user=1000", "--map-group=1000", ...words] : words;
  return [all[0], all.slice(1)];
}

/** Returns its URL, and a function that gives the rows of a query. */
export async function startPostgres() {
  const data = join(scratch(), "data");
  execFileSync(...commandFor("initdb", ["--pgdata", data, "--username", "tester", "--auth", "trust", "--no-sync"]));
  const [port] = await freePorts(1);
  const server = spawn(...commandFor("postgres", ["-D", data, "-h", "127.0.0.1", "-p", String(port), "-k", "", "-F"]), {
    stdio: "ignore",
  });
  const exited = once(server, "exit");
  onTestFinished(() => (server.kill("SIGQUIT"), exited));

  const url = `postgres://tester@127.0.0.1:${port}/postgres`;
  async function query(text, values) {
    const client = new pg.Client({ connectionString: url });
    await client.connect();
    return (await client.query(text, values).finally(() => client.end())).rows;
  }
  await eventually("PostgreSQL to answer", () => query("select 1").catch(() => undefined));
  return { url, query };
}
