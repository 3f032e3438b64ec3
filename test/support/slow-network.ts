// Hosts in network namespaces, with a delay and a limited bandwidth between them.
//
// Not every kernel has netem. So each host wraps its packets for the others in VXLAN, and sends them to a switch in this
// process, which holds them for a while. TCP runs from end to end, and so feels the delay as on a real network. Packets
// to and from this process itself are not delayed.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { lacks } from "./availability.js";
import { createNetwork, findIp, ip, runIn } from "./network.js";
import { findProgram } from "./programs.js";

const findTc = () => findProgram("tc", { debian: ["iproute2"] });
const findEthtool = () => findProgram("ethtool", { debian: ["ethtool"] });

export const lacksSlowNetwork = () =>
  lacks("root on Linux", process.platform === "linux" && process.getuid() === 0) ||
  Object.entries({ ip: findIp(), tc: findTc(), ethtool: findEthtool() }).some(([name, path]) => lacks(name, path));

/** Jumbo frames, as in most data centres. They also spare the switch five packets in six. */
const mtu = 9000;
const wrapperBytes = 50;
/** In a VXLAN packet, the last byte of the destination's MAC address. Here that is the last of its IP address too. */
const destinationAt = 13;

/** Passes each packet on to the host that it is for, `delayMs` later or up to a millisecond more. */
async function startSwitch({ subnet, ownAddress }, delayMs) {
  const socket = createSocket({ type: "udp4", recvBufferSize: 2 ** 22, sendBufferSize: 2 ** 22 });
  await once(socket.bind(0, ownAddress), "listening");
  const { port } = socket.address();
  const queue = [];
  let timer;
  function sendDue() {
    while (queue.length > 0 && queue[0].dueAt <= performance.now()) {
      const { packet } = queue.shift();
      socket.send(packet, port, `${subnet}.${packet[destinationAt]}`, () => undefined);
    }
    timer = queue.length > 0 ? setTimeout(sendDue, queue[0].dueAt - performance.now()) : undefined;
  }
  socket.on("message", (packet) => {
    queue.push({ packet, dueAt: performance.now() + delayMs });
    timer ??= setTimeout(sendDue, delayMs);
  });
  return { port, close: () => (clearTimeout(timer), socket.close()) };
}

const macOf = ({ address }) => `02:00:00:00:00:${Number(address.split(".")[3]).toString(16).padStart(2, "0")}`;

/** A packet takes `delayMs` from one host to another, and each host sends and receives `megabits` a second at most. */
export async function createSlowNetwork({ delayMs, megabits }) {
  const network = await createNetwork({ mtu: mtu + wrapperBytes });
  const { ownAddress, hub } = network;
  const { port, close } = await startSwitch(network, delayMs);
  const hosts = [];
  const limit = (namespace, device) =>
    runIn(namespace, [
      findTc(),
      ...`qdisc add dev ${device} root tbf rate ${megabits}mbit burst 32kb limit 4mb`.split(" "),
    ]);
  const pathTo = (other) => [
    `route add ${other.address} dev tunnel`,
    `neighbour add ${other.address} lladdr ${macOf(other)} dev tunnel`,
  ];

  return {
    ownAddress,
    async addHost() {
      const host = await network.addHost();
      ip(
        host,
        `link add tunnel address ${macOf(host)} mtu ${mtu} type vxlan id 1 remote ${ownAddress} dstport ${port} nolearning`,
        `address add ${host.address}/32 dev tunnel`,
        "link set tunnel addrgenmode none",
        "link set tunnel up",
        ...hosts.flatMap(pathTo),
      );
      for (const other of hosts) ip(other, ...pathTo(host));
      // No network card lies on the way to fill in the checksums.
      runIn(host, [findEthtool(), "--offload", "tunnel", "tx", "off"]);
      limit(host, "eth0");
      limit(hub, host.port);
      hosts.push(host);
      return host;
    },
    close: () => (close(), network.close()),
  };
}
