// The systems that Lockstep is measured beside.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { inCheckout } from "../support/command.js";

const script = (name, args) => promisify(execFile)(inCheckout(`../shared/peers/${name}`), args);
const installed = new Set();

export const peersData = (name) =>
  join(process.env.PEERS_HOME ?? join(homedir(), ".cache/lockstep-peers"), "data", name);

export async function install(peer) {
  if (!installed.has(peer)) await script("setup", [peer]);
  installed.add(peer);
}

/** The figures of one workload, or of several with commas between them. */
export async function runPeer(peer, workload, ...settings) {
  await install(peer);
  const { stdout } = await script("run", [peer, workload, ...settings]);
  return Object.assign({}, ...(stdout.match(/^\{.*/gm) ?? []).map((line) => JSON.parse(line)));
}

/** The peers' table of 28 floats and a label to a row. It is written once. */
export async function peersTable(rows) {
  const path = peersData(`table-${rows}.parquet`);
  if (!existsSync(path)) await runPeer("tables", "gen", `rows=${rows}`);
  return path;
}
