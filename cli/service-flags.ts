// The flags and variables that configure the services.
import { Option } from "commander";
import { hostname } from "node:os";
import type { ServiceName } from "../cluster/service-names.js";
import { diskTempFolder } from "../io/temp-folder.js";
import type { ResourceManagerOptions } from "../services/resource-manager/start.js";
import type { WorkerOptions } from "../services/worker/start.js";
import { machineCores } from "./machine-size.js";
import * as parse from "./parse-values.js";

const ports = { "resource-manager": 7400, "application-master": 7401, "sync-barrier": 7402, worker: 0 };
const loopback = (service: ServiceName): string => `127.0.0.1:${ports[service]}`;

/** The flags that a service takes as they are, under the same name. */
type SameNameOptions = Pick<ResourceManagerOptions, "listen" | "advertise" | "httpListen" | "pageUrl" | "traceUrl"> &
  Pick<WorkerOptions, "storage" | "name" | "cores" | "podOfJob" | "transport" | "syncCarrier">;

/** What `serve` parses. Each service has only its own. */
export interface ServiceFlags extends SameNameOptions {
  podNamespace?: string;
  defaultPodTemplate?: string;
  podTimeout: number;
  lease: number;
  logLevel: string;
  retention: number;
  teams?: string;
  clusterData?: string;
  syncBarrier: string[];
  resourceManager: string[];
  redis?: string;
  namespace: string;
  data?: string;
  memory?: number;
  machineWorkers?: number;
  pool?: number;
  workDir: string;
  tlsCert?: string;
  tlsKey?: string;
  tlsCa?: string;
  tlsServerName?: string;
  mutualTls: boolean;
  allowPlaintext: boolean;
  containerTlsCert?: string;
  containerTlsKey?: string;
}

/**
 * A flag that can also be set by the variable of the same name: --log-level by LOCKSTEP_LOG_LEVEL. `fallback` is its
 * default, as a user would type it.
 */
export function setting(flags: string, description: string, parser?: parse.Parser<unknown>, fallback?: string): Option {
  const option = new Option(flags, description);
  option.env(`LOCKSTEP_${option.name().toUpperCase().replaceAll("-", "_")}`);
  if (parser) option.argParser(parser);
  return parser && fallback ? option.default(parser(fallback), fallback) : option;
}

/** A bare flag would be turned on by any value of its variable, "false" included. */
const toggle = (flag: string, description: string): Option =>
  setting(`${flag} [true|false]`, description, parse.boolean).preset("true").default(false);

const lease = parse.durationWithin(200, 3_600_000, "from 200ms to 1h");
const retention = parse.durationWithin(1_000, Infinity, "at least 1s");

/** The settings that several commands have. */
export const shared = {
  cores: setting("--cores <n>", "what a worker offers", parse.integer(1, 2 ** 16)).default(machineCores()),
  lease: setting("--lease <time>", "how long a process may be silent before it is replaced", lease, "8s"),
  redis: setting("--redis <url>", "keep the cluster's state in Redis (default: an embedded store)"),
  retention: setting("--retention <time>", "how long a job and its files are kept after its end", retention, "7d"),
  teams: setting(
    "--teams <file>",
    "the teams that share the cluster, as YAML; it is read again when it changes",
    parse.path,
  ),
  workDir: setting("--work-dir <dir>", "for jobs' code and scratch files, on a disk", parse.path).default(
    diskTempFolder(),
  ),
  traceUrl: setting(
    "--trace-url <url>",
    "where the tracking page links to a trace, with {traceId} in it",
    parse.traceUrl,
  ),
};

export const logLevelSetting = (description = "the least that is logged"): Option =>
  setting("--log-level <level>", description).choices(["debug", "info", "warn", "error", "silent"]);

export const httpListenSetting = (description: string): Option =>
  setting("--http-listen <address>", description, parse.listenAddress);

export function serviceSettings(service: ServiceName): Option[] {
  const peer = (other: ServiceName): Option =>
    setting(`--${other} <addresses>`, "its replicas, with commas between them", parse.addresses, loopback(other));
  const storage = setting(
    "--storage <location>",
    "the folder or the s3:// URL that all services and containers share",
    parse.location,
  ).makeOptionMandatory();
  const own = {
    "sync-barrier": [
      shared.redis,
      setting("--namespace <name>", "keeps clusters that share a Redis apart", parse.name).default("lockstep"),
      setting("--data <dir>", "where the embedded store keeps its journal", parse.path),
    ],
    "resource-manager": [
      storage,
      peer("sync-barrier"),
      shared.retention,
      shared.teams,
      setting("--cluster-data <dir>", "set by `lockstep cluster`: its data folder", parse.path).hideHelp(),
      setting(
        "--page-url <url>",
        "where people reach the tracking page (default: from --http-listen)",
        parse.webAddress,
      ),
      shared.traceUrl,
      setting("--pod-namespace <name>", "lets jobs have a Pod for each container, in this namespace", parse.name),
      setting("--default-pod-template <name>", "for jobs that name none (default: they use the workers)", parse.name),
      setting(
        "--pod-timeout <time>",
        "how long Pods may take to start before they are given back",
        parse.positiveDuration,
        "5m",
      ),
    ],
    "application-master": [storage, peer("sync-barrier"), peer("resource-manager")],
    worker: [
      storage,
      peer("sync-barrier"),
      peer("resource-manager"),
      setting("--name <name>", "unique in the cluster", parse.name).default(`${hostname()}-${process.pid}`, "HOST-PID"),
      shared.cores,
      setting(
        "--memory <size>",
        "what it offers (default: its cgroup's limit less a reserve, or the machine's)",
        parse.size,
      ),
      setting("--machine-workers <n>", "set by `lockstep cluster`: how many it runs", parse.integer(1)).hideHelp(),
      setting(
        "--pool <n>",
        "started containers that wait for a job (default: one more than the cores, up to 5)",
        parse.integer(0, 1024),
      ),
      setting("--pod-of-job <job-id>", "set by the resource-manager in the Pods that it makes", parse.name).hideHelp(),
      shared.workDir,
      setting("--container-tls-cert <file>", "the certificate that its containers show under --mutual-tls"),
      setting("--container-tls-key <file>", "that certificate's key, which jobs can read"),
      setting("--transport <kind>", "between containers: auto uses Unix sockets on one machine")
        .choices(["auto", "tcp"])
        .default("auto"),
      setting("--sync-carrier <kind>", "to the sync-barrier: auto tries a faster connection beside gRPC")
        .choices(["auto", "grpc"])
        .default("auto"),
    ],
  };
  return [
    setting("--listen <address>", "where to serve; :PORT is every address", parse.listenAddress).default(
      loopback(service),
    ),
    setting("--advertise <host[:port]>", "the address that others use (default: where it listens)", parse.advertised),
    httpListenSetting(
      service === "resource-manager"
        ? "where to serve the tracking page, probes and metrics (default: a free port beside --listen)"
        : "where to serve probes and metrics (default: nowhere)",
    ),
    ...own[service],
    setting("--tls-cert <file>", "its certificate, as PEM; turns TLS on for every link"),
    setting("--tls-key <file>", "that certificate's key"),
    setting("--tls-ca <file>", "the authority that signs the others' certificates (default: those that Node trusts)"),
    setting("--tls-server-name <name>", "the name in the other services' certificates (default: their host)"),
    toggle("--mutual-tls", "refuse callers without a certificate from --tls-ca"),
    toggle("--allow-plaintext", "listen beyond loopback without TLS"),
    shared.lease,
    logLevelSetting().default("info"),
  ];
}
