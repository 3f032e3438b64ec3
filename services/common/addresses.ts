/** An IPv6 host keeps its brackets. */
export const hostOf = (address: string): string => address.replace(/:\d+$/, "");

/** `host:port` as Node's sockets take it. */
export const endpointOf = (address: string): { host: string; port: number } => ({
  host: hostOf(address).replace(/^\[|\]$/g, ""),
  port: Number(address.slice(hostOf(address).length + 1)),
});

export const isWildcard = (address: string): boolean => ["0.0.0.0", "[::]"].includes(hostOf(address));
