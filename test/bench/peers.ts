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

/** By the name in the table: the peer, and its settings. */
const peers = {
  "Ray compiled": ["ray", "mode=cgraph"],
  "Ray actors": ["ray"],
  MPI: ["mpi"],
  "Spark, one JVM": ["spark", "master=local[4]"],
  "Spark, four JVMs": ["spark"],
  "SciPy, one thread": ["numpy"],
  GraphX: ["spark", "master=local[4]"],
};

/** A row for each of `targets`, which gives the most that `ours / theirs` may be beside that peer. */
export async function beside(name, ours, targets, workload, ...settings) {
  const rows = [];
  for (const [peer, target] of Object.entries(targets)) {
    const [program, ...own] = peers[peer];
    const theirs = (await runPeer(program, workload, ...own, ...settings)).median_ms;
    rows.push({ name: `${name}, ms`, ours, peer, theirs, target });
  }
  return rows;
}
