import { hostname, networkInterfaces, type NetworkInterfaceInfo } from "node:os";
import { LockstepError } from "../sdk/errors.js";
import { hostOf, isWildcard } from "../sdk/rpc/addresses.js";
import type { ServiceName } from "../services/common/service-names.js";

type Interface = Pick<NetworkInterfaceInfo, "address" | "family" | "internal">;

/** What a service calls itself without --advertise. One that listens everywhere takes the machine's only address. */
export function advertisedHost(
  service: ServiceName,
  listen: string,
  interfaces: readonly Interface[] = Object.values(networkInterfaces()).flatMap((each) => each ?? []),
): string {
  if (!isWildcard(listen)) return hostOf(listen);
  const outer = interfaces.filter(({ address, internal }) => !internal && !/^fe[89ab].:/i.test(address));
  const v4 = outer.filter(({ family }) => family === "IPv4").map(({ address }) => address);
  const v6 = outer.filter(({ family }) => family === "IPv6").map(({ address }) => `[${address}]`);
  const hosts = v4.length > 0 || hostOf(listen) === "0.0.0.0" ? v4 : v6;
  if (hosts.length === 1) return hosts[0]!;
  // Nobody dials this: it only has to tell the replicas apart.
  if (service === "resource-manager") return hostname();
  const has = hosts.length === 0 ? "no address beyond loopback" : `several addresses: ${hosts.join(", ")}`;
  throw new LockstepError("invalid", `This machine has ${has}. Set --advertise to the one at which others reach it.`);
}
