// Starts what deploy/compose/compose.yaml says, but for the monitoring, whose images hold more than a program.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "../../dist/client.js";
import { inCheckout } from "../support/command.js";
import { eventually } from "../support/processes.js";
import { findProgram } from "../support/programs.js";

const redisUser = 999;

export const findCompose = () => findProgram("docker-compose", { conda: ["docker-compose"] });

/** The file as docker-compose reads it, with `variables` as the operator's. */
export function readCompose(variables = {}) {
  const args = ["--file", inCheckout("deploy/compose/compose.yaml"), "config", "--format", "json"];
  return JSON.parse(execFileSync(findCompose(), args, { env: { PATH: process.env.PATH, ...variables } }));
}

/** `names` are further hosts. Without `sharesStorage`, no service gets the volume that they would share. */
export async function composeUp(engine, { variables, names = [], sharesStorage = true }) {
  const { services } = readCompose(variables);
  const { lockstep, network } = engine;
  const known = [...names];

  async function start(service, number = 1) {
    const { image: tag, entrypoint, command, environment, volumes, tmpfs = [] } = services[service];
    const image = tag.startsWith("lockstep:") ? lockstep : undefined;
    const [name, user, host] = [`${service}-${number}`, image?.user ?? redisUser, await network.addHost()];
    const ownerOf = (target) => (!image || image.ownFolders.includes(target) ? user : 0);
    const mounts = [
      ...tmpfs.map((entry) => ({ source: engine.volume(`${name}-tmp`, user), target: entry.split(":")[0] })),
      ...volumes
        .filter(({ source }) => sharesStorage || source !== "storage")
        .map(({ type, source, target, read_only }) => ({
          source: type === "volume" ? engine.volume(source ?? `${name}-own`, ownerOf(target)) : source,
          target,
          isReadOnly: read_only,
        })),
      ...(service === "worker" ? [engine.steering] : []),
    ];
    known.push([service, host.address]);
    engine.setNames(known);
    const whole = [...(entrypoint ?? image?.entrypoint ?? []), ...(command ?? [])];
    return engine.run({ host, name, image, user, mounts, env: environment, command: whole });
  }

  async function makeSecrets() {
    const secrets = await start("secrets");
    if ((await secrets.ended) !== 0) throw new Error(secrets.log);
  }

  await makeSecrets();
  const running = {};
  // The order is the worst: each starts before what it needs.
  for (let number = 1; number <= services.worker.deploy.replicas; number++) {
    running[`worker-${number}`] = await start("worker", number);
  }
  for (const service of ["application-master", "resource-manager", "sync-barrier", "redis"]) {
    running[service] = await start(service);
  }

  const token = readFileSync(join(engine.volume("client-secret"), "token"), "utf8").trim();
  const { target: port } = services["resource-manager"].ports[0];
  const address = `${running["resource-manager"].host.address}:${port}`;
  const client = new Client({ address, token, tls: false });
  const probe = async ({ host }, path) => {
    const response = await fetch(`http://${host.address}:7480${path}`).catch(() => undefined);
    return { status: response?.status, text: await response?.text() };
  };
  const ours = Object.values(running).filter(({ image }) => image);
  for (const each of ours) {
    await eventually(
      `${each.name} to be ready`,
      async () => {
        if (each.hasEnded()) throw new Error(`${each.name} has ended: ${each.log}`);
        return (await probe(each, "/readyz")).status === 200;
      },
      { everyMs: 100 },
    );
  }

  return {
    running,
    ours,
    address,
    client,
    probe,
    makeSecrets,
    /** Replaces a service by one at another address, as an upgrade does. */
    async recreate(service) {
      const old = running[service];
      old.signal("SIGTERM");
      const status = await old.ended;
      old.host.cut();
      known.splice(
        known.findIndex(([, address]) => address === old.host.address),
        1,
      );
      running[service] = await start(service, 2);
      return status;
    },
  };
}
