// A service's tokens and certificates, from its flags and variables. A setting that would be unsafe is refused.
import { BlockList, isIP } from "node:net";
import { resolve } from "node:path";
import type { Logger } from "pino";
import { LockstepError, messageOf } from "../base/errors.js";
import {
  areStrongTokens,
  credentialsOf,
  readTlsFiles,
  tokenRule,
  tokensFrom,
  type TlsOptions,
  type TokenList,
} from "../cluster/credentials.js";
import { endpointOf } from "../cluster/rpc/transport.js";
import type { ServiceName } from "../cluster/service-names.js";
import type { Security } from "../cluster/service.js";
import { warnSparingly } from "../cluster/telemetry/logging.js";
import type { CurrentTeams } from "../services/resource-manager/teams/teams.js";
import type { ServiceFlags } from "./service-flags.js";

const refuse = (message: string): never => {
  throw new LockstepError("invalid", message);
};

/** `others` are tokens of another kind, which none of these may equal. */
export function requireTokens(variable: string, log?: Logger, others?: TokenList): TokenList {
  const warn = log && warnSparingly(log);
  function check(tokens: readonly string[]): void {
    if (!areStrongTokens(tokens)) refuse(`Set ${variable} to ${tokenRule}.`);
    if (others?.().some((token) => tokens.includes(token)))
      refuse("LOCKSTEP_TOKEN and LOCKSTEP_SERVICE_TOKEN must differ.");
  }
  return tokensFrom(variable, check, (error) =>
    warn?.(new LockstepError("invalid", `The tokens read earlier still hold. ${messageOf(error)}`)),
  );
}

function isLoopback(address: string): boolean {
  const { host } = endpointOf(address);
  const loopback = new BlockList();
  loopback.addSubnet("127.0.0.0", 8);
  loopback.addAddress("::1", "ipv6");
  return host === "localhost" || (isIP(host) !== 0 && loopback.check(host, isIP(host) === 6 ? "ipv6" : "ipv4"));
}

/** Metrics take no token, but the tracking page does. */
function tlsFrom(flags: ServiceFlags, hasPage: boolean): TlsOptions | undefined {
  const { tlsCa: ca, tlsCert: cert, tlsKey: key, tlsServerName: serverName, mutualTls, listen } = flags;
  const files = readTlsFiles({ ca, cert, key }, (part) => `--tls-${part}`);
  // Any certificate from a public authority would otherwise let a caller in.
  if (mutualTls && !ca) refuse("--mutual-tls needs --tls-ca: the authority that signs callers' certificates.");
  if (cert) return { ...files, serverName };
  if (ca ?? serverName) refuse("TLS needs --tls-cert and --tls-key.");
  const exposed = [listen, ...(hasPage ? [flags.httpListen ?? listen] : [])].find((address) => !isLoopback(address));
  if (exposed === undefined || flags.allowPlaintext) return undefined;
  return refuse(
    `Other machines can reach ${exposed}, and tokens would travel in plain text. Set --tls-cert and --tls-key, or --allow-plaintext on a network that you trust.`,
  );
}

export function securityFrom(service: ServiceName, flags: ServiceFlags, log: Logger): Security {
  const serviceTokens = requireTokens("LOCKSTEP_SERVICE_TOKEN", log);
  return {
    serviceTokens,
    clientTokens: service === "resource-manager" ? requireTokens("LOCKSTEP_TOKEN", log, serviceTokens) : undefined,
    credentials: credentialsOf(serviceTokens, tlsFrom(flags, service === "resource-manager")),
    isMutualTls: flags.mutualTls,
  };
}

/** The teams of `--teams`, whose tokens must differ from `clusterTokens`. Only a cluster that has teams loads their reader. */
export async function teamsFrom(
  { teams: path, tlsKey, clusterData }: Pick<ServiceFlags, "teams" | "tlsKey" | "clusterData">,
  clusterTokens: () => readonly string[],
  log?: Logger,
): Promise<CurrentTeams | undefined> {
  if (path === undefined) return undefined;
  const { followTeamsFile } = await import("../services/resource-manager/teams/teams-file.js");
  const { dataEntries } = await import("./data-folder.js");
  const { env } = process;
  const secretFiles = Object.keys(env).flatMap((name) => (/^(LOCKSTEP|AWS)_.*_FILE$/.test(name) ? env[name] : []));
  const ownData = clusterData ? dataEntries.map((name) => resolve(clusterData, name)) : [];
  // Kubernetes and Docker mount their own secrets in /var/run/secrets.
  const named = [...secretFiles, ...ownData, env.KUBECONFIG, tlsKey, "/var/run/secrets"];
  const files = named.flatMap((file) => (file ? resolve(file) : []));
  return followTeamsFile(path, { tokens: clusterTokens, files }, log);
}

/** What a worker's containers connect with. They never get the worker's own key. */
export function containerTlsFrom(flags: ServiceFlags, own: TlsOptions | undefined): TlsOptions | undefined {
  const paths = { cert: flags.containerTlsCert, key: flags.containerTlsKey };
  const { cert, key } = readTlsFiles(paths, (part) => `--container-tls-${part}`);
  if (!own) return cert ? refuse("--container-tls-cert needs --tls-cert.") : undefined;
  if (flags.mutualTls && !cert) {
    refuse("With --mutual-tls, a worker needs --container-tls-cert and --container-tls-key for its containers.");
  }
  if (key === own.key) refuse("--container-tls-key is handed to jobs, so it must differ from --tls-key.");
  return { ...own, cert, key };
}
