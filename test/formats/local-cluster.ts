import { Client } from "../../dist/client.js";
import { startCommand } from "../support/command.js";
import { freePort } from "../support/ports.js";
import { signal } from "../support/processes.js";

/** `lockstep cluster` on a data folder. Its jobs never expire. */
export async function startLocalCluster(data) {
  const flags = ["--data", data, "--port", await freePort(), "--cores", 8, "--retention", "36500d", "--lease", "4s"];
  const command = startCommand(["cluster", ...flags, "--json"]);
  const { address, token, processes } = JSON.parse((await command.printed(/^\{"address.*\n/m))[0]);
  const client = new Client({ address, token, tls: false });
  return {
    client,
    async kill() {
      client.close();
      for (const { pid } of [command, ...processes]) signal(pid, "SIGKILL");
      await command.ended;
    },
  };
}
