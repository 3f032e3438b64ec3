import { LockstepError } from "../errors.js";
import type { TlsOptions } from "../rpc/credentials.js";
import { readTlsFiles } from "../rpc/tls-files.js";
import { tokensFrom, type TokenList } from "../rpc/token-list.js";

export function checkClientTokens(tokens: readonly string[]): void {
  if (!tokens[0]) {
    throw new LockstepError("invalid", "Set LOCKSTEP_TOKEN to the cluster's token. `lockstep cluster` prints it.");
  }
  if (!/^[!-~]+$/.test(tokens[0])) throw new LockstepError("invalid", "A token is made of visible ASCII characters.");
}

export const tokensFromEnvironment = (): TokenList => tokensFrom("LOCKSTEP_TOKEN", checkClientTokens);

/** TLS is on once any of its variables is set. */
export function tlsFromEnvironment({ env } = process): TlsOptions | undefined {
  const paths = { ca: env.LOCKSTEP_TLS_CA, cert: env.LOCKSTEP_TLS_CERT, key: env.LOCKSTEP_TLS_KEY };
  const serverName = env.LOCKSTEP_TLS_SERVER_NAME || undefined;
  if (![...Object.values(paths), serverName].some(Boolean)) return undefined;
  return { ...readTlsFiles(paths, (part) => `LOCKSTEP_TLS_${part.toUpperCase()}`), serverName };
}
