// Hosts in network namespaces of their own, on one switch. They have no route to anywhere else.
import { execFileSync, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { networkInterfaces } from "node:os";
import { findProgram } from "./programs.js";

export const findIp = () => findProgram("ip", { debian: ["iproute2"] });

/** Holds a namespace until its input closes, as it does if this process is killed, and then ends all that runs in it. */
const holding = `echo; cat; for process in /proc/[0-9]*; do
  [ "$process/ns/net" -ef /proc/$$/ns/net ] && [ "$process" != /proc/$$ ] && kill -9 "\${process#/proc/}"
done`;

async function createNamespace() {
  const holder = spawn("unshare", ["--net", "sh", "-c", holding], { detached: true });
  await once(holder.stdout, "data");
  return holder;
}

/** Runs a program in a namespace, or without one in this process's own. */
export function runIn(namespace, words, input) {
  const [file, ...args] = [...(namespace ? ["nsenter", `--target=${namespace.pid}`, "--net"] : []), ...words];
  execFileSync(file, args, { input });
}

export const ip = (namespace, ...commands) => runIn(namespace, [findIp(), "-batch", "-"], `${commands.join("\n")}\n`);

/** This process is on it too, at `ownAddress`. The addresses are from the range that is kept for tests. */
export async function createNetwork({ mtu = 1500 } = {}) {
  let subnet;
  do subnet = `198.${randomInt(18, 20)}.${randomInt(256)}`;
  while (JSON.stringify(networkInterfaces()).includes(`"${subnet}.`));
  const hub = await createNamespace();
  const namespaces = [hub];
  const plug = (namespace, device, number) => {
    ip(
      hub,
      `link add port${number} mtu ${mtu} type veth peer name ${device} mtu ${mtu} netns ${(namespace ?? process).pid}`,
    );
    ip(hub, `link set port${number} master switch up`);
    ip(namespace, `address add ${subnet}.${number}/24 dev ${device}`, `link set ${device} up`);
  };
  ip(hub, "link add switch type bridge", "link set switch up");
  plug(undefined, `lockstep${hub.pid}`, 1);

  return {
    subnet,
    /** The namespace of the switch. */
    hub,
    ownAddress: `${subnet}.1`,
    async addHost() {
      const namespace = await createNamespace();
      const number = namespaces.push(namespace);
      ip(namespace, "link set lo up");
      plug(namespace, "eth0", number);
      return {
        pid: namespace.pid,
        address: `${subnet}.${number}`,
        /** The switch's end of its cable. Its own end is `eth0`. */
        port: `port${number}`,
        /** Its packets vanish, and it is not told. */
        cut: () => ip(hub, `link set port${number} nomaster`),
        restore: () => ip(hub, `link set port${number} master switch`),
      };
    },
    close: () => namespaces.forEach((namespace) => namespace.stdin.end()),
  };
}
