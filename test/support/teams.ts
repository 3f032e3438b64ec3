// A cluster that is shared by teams, with a client for each.
import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { stringify } from "yaml";
import { GrpcLink } from "../../cluster/rpc/grpc-link.js";
import { Client } from "../../dist/client.js";
import { scratch } from "./scratch.js";
import { clusterForTest } from "./test-cluster.js";

export const tokenOf = (team) => `${team}-token-for-tests`;

/** `teams` gives each team's settings by its name. `replace` puts a new text in place of a file in the teams' folder. */
export function teamsFile(teams) {
  const entries = Object.entries(teams).map(([name, settings]) => ({ name, tokenFile: `${name}.token`, ...settings }));
  const tokens = Object.fromEntries(entries.map(({ name, tokenFile }) => [tokenFile, tokenOf(name)]));
  const text = stringify({ teams: entries });
  const folder = scratch({ "teams.yaml": text, ...tokens });
  function replace(name, content) {
    writeFileSync(join(folder, "next"), content);
    renameSync(join(folder, "next"), join(folder, name));
  }
  return { path: join(folder, "teams.yaml"), text, replace };
}

/** `as(team)` is the cluster as that team calls it, and has a `link` for plain gRPC. */
export async function clusterWithTeams(teams, { env, ...options } = {}) {
  const file = teamsFile(teams);
  const cluster = await clusterForTest({ ...options, env: { ...env, LOCKSTEP_TEAMS: file.path } });
  function as(team, token = tokenOf(team)) {
    const address = cluster.clientEnv.LOCKSTEP_ADDRESS;
    const client = new Client({ address, token, tls: false, patienceMs: 60_000 });
    const link = new GrpcLink({
      peer: "the cluster",
      addresses: address.split(","),
      credentials: { token },
      leaseMs: 60_000,
    });
    onTestFinished(() => [client, link].forEach((each) => each.close()));
    return { ...cluster.calledBy(client, token), client, link, token };
  }
  return { ...cluster, file, as };
}
