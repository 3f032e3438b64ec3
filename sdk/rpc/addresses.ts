/** An IPv6 host keeps its brackets. */
export const hostOf = (address: string): string => address.replace(/:\d+$/, "");

/** `host:port` as Node's sockets take it. */
export const endpointOf = (address: string): { host: string; port: number } => ({
  host: hostOf(address).replace(/^\[|\]$/g, ""),
  port: Number(address.slice(hostOf(address).length + 1)),
});

/** Without a host, Node listens on IPv4 and, where the machine has it, on IPv6. */
export const isWildcard = (address: string): boolean => ["", "0.0.0.0", "[::]"].includes(hostOf(address));

export interface Advertised {
  /** An IPv6 host has its brackets. */
  readonly host: string;
  /** @default the port on which it listens */
  readonly port?: number;
}
