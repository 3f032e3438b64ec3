// One seed's cluster: the shipped services, each in a simulated process with a world of its own.
import type { Service } from "../../cluster/service.js";
import type { World } from "../../cluster/world.js";
import { lookUp } from "../../io/input/files/pinned-file.js";
import { startApplicationMaster } from "../../services/application-master/start.js";
import { startResourceManager } from "../../services/resource-manager/start.js";
import { serveStore } from "../../services/sync-barrier/start.js";
import { startWorker } from "../../services/worker/start.js";
import { Chains } from "./chains.js";
import { Referee } from "./checks/referee.js";
import { drawFaultKinds, podFaults } from "./fault-plan.js";
import type { Job } from "./jobs/job.js";
import { TeamsFile } from "./teams.js";
import { Wiretap } from "./world/call.js";
import { Kubernetes } from "./world/kubernetes.js";
import { SimulatedMachine, type Container } from "./world/machine.js";
import { Network } from "./world/network.js";
import { SimulatedProcess } from "./world/process.js";
import { SeededRandom } from "./world/random.js";
import { storageLocation, StorageServer } from "./world/storage.js";
import { SharedStore } from "./world/store.js";
import { loggerOf, metricsOf, tracerOf } from "./world/telemetry.js";
import { leaseMs, Timeline } from "./world/timeline.js";
import { Transcript } from "./world/transcript.js";
import { transportOf } from "./world/transport.js";

export type ServiceKind = "sync-barrier" | "resource-manager" | "application-master" | "worker";

/** Longer than any seed. A leader looks for jobs to remove ten times as often. */
const retentionMs = 75 * leaseMs;
export const clientToken = "client-token";
const clientTokens = [clientToken];

interface WorkerSize {
  readonly cores: number;
  readonly memoryBytes: number;
  readonly poolSize: number;
  readonly podOfJob?: string;
}

/** One replica of a service, on a machine of its own. Unless it is in a Pod, it is started again after each end. */
export class Replica {
  readonly address: string;
  /** The latest process. */
  process: SimulatedProcess;
  /** For a worker. */
  machine: SimulatedMachine | undefined;
  /** True if the latest process has ended in good order. */
  hasStopped = false;
  private starting: Promise<Service>;
  private isStopping = false;

  constructor(
    private readonly cluster: Cluster,
    readonly kind: ServiceKind,
    readonly name: string,
    readonly size?: WorkerSize,
  ) {
    this.address = `${name}:7000`;
    this.start();
  }

  /** As SIGTERM does. */
  stop(): void {
    if (this.isStopping) return;
    this.isStopping = true;
    this.process.deliver(1, async () => {
      const service = await this.starting;
      await service.drain?.();
      await this.exit(service);
    });
  }

  private start(): void {
    const { timeline, random, transcript, referee } = this.cluster;
    const process = new SimulatedProcess(timeline, this.name, this.name);
    this.process = process;
    this.machine = this.size && new SimulatedMachine(this.cluster, process, this.size.cores);
    this.isStopping = false;
    this.hasStopped = false;
    process.deliver(0, async () => {
      this.starting = this.startService();
      const service = await this.starting;
      await service.finished?.then(
        () => this.exit(service),
        (error) => referee.fail("an end", `${this.name} refuses to run: ${error.message}`),
      );
    });
    process.onEnd(() => {
      transcript.say?.(this.name, "is gone");
      if (this.size?.podOfJob) return;
      timeline.after(random.between(20, random.chance(0.7) ? 500 : 2 * leaseMs), () => this.start());
    });
  }

  private async exit(service: Service): Promise<void> {
    for (const { process, job, id } of this.cluster.containers)
      if (process.host === this.name) job?.referee.forfeit(id);
    await service.stop();
    this.hasStopped = true;
    this.process.kill();
  }

  private startService(): Promise<Service> {
    const { cluster, process, name } = this;
    const options = {
      world: cluster.worldOf(process),
      listen: this.address,
      leaseMs,
      log: loggerOf(cluster, process),
      tracer: tracerOf(cluster),
      metrics: metricsOf(cluster, process),
      serviceTokens: () => cluster.serviceTokens,
      credentials: {
        get token() {
          return cluster.serviceTokens[0];
        },
      },
      storage: storageLocation,
      syncBarriers: cluster.addressesOf("sync-barrier"),
      resourceManagers: cluster.addressesOf("resource-manager"),
    };
    switch (this.kind) {
      case "sync-barrier":
        return serveStore(options, cluster.store.connect(process));
      case "application-master":
        return startApplicationMaster(options);
      case "resource-manager": {
        const api = cluster.kubernetes?.apiFor(process);
        return startResourceManager({
          ...options,
          clientTokens: () => clientTokens,
          teams: cluster.teams && (() => cluster.teams.current),
          tuning: cluster.teams?.tuning,
          retentionMs,
          pods: api && { api, namespace: "jobs", defaultTemplate: undefined, timeoutMs: leaseMs },
          machine: {
            hostname: name,
            prepareStorage: async () => undefined,
            resolveOutput: async (output) => output,
            canonicalPath: async (path) => path,
            findKeyColumn: async (_input, given) => given,
            lookUp: async (path) => cluster.storage.entryAt(path) ?? lookUp(path),
          },
        });
      }
      case "worker":
        // With "tcp", containers on one machine do without files in shared memory, which would be real ones.
        return startWorker({
          ...options,
          ...this.size,
          name,
          machine: this.machine,
          transport: "tcp",
          syncCarrier: cluster.syncCarrier,
        });
    }
  }
}

export class Cluster {
  readonly timeline = new Timeline();
  readonly random: SeededRandom;
  readonly transcript: Transcript;
  readonly network: Network;
  readonly wiretap: Wiretap;
  readonly storage: StorageServer;
  readonly store: SharedStore;
  readonly kubernetes: Kubernetes | undefined;
  /** A third of the seeds have teams. */
  readonly teams: TeamsFile | undefined;
  readonly referee: Referee;
  /** The kinds of fault that may strike. The cluster and its jobs are drawn so that they can. */
  readonly faultKinds: string[];
  readonly replicas: Replica[] = [];
  /** The living processes that workers have started, those in their pools too. */
  readonly containers = new Set<Container>();
  readonly jobs: Job[] = [];
  readonly chains = new Chains(this);
  /** False where a proxy that speaks only HTTP/2 stands before the services. */
  readonly passesFrames: boolean;
  readonly syncCarrier: "auto" | "grpc";
  /** True if traces and metrics are exported. */
  readonly isObserved: boolean;
  serviceTokens = ["service-token"];
  nextPid = 10_000;

  constructor(seed: number, isTranscribed: boolean) {
    const { timeline } = this;
    const random = new SeededRandom(seed);
    this.random = random;
    this.transcript = new Transcript(timeline, isTranscribed);
    this.network = new Network(timeline, random, this.transcript);
    this.wiretap = new Wiretap(this.transcript);
    this.storage = new StorageServer(timeline, random, this.transcript);
    this.store = new SharedStore(timeline, random, this.network);
    this.faultKinds = drawFaultKinds(seed, random);
    this.kubernetes = podFaults.includes(this.faultKinds[0]) || random.chance(0.04) ? new Kubernetes(this) : undefined;
    this.passesFrames = random.chance(0.8);
    this.syncCarrier = random.chance(0.9) ? "auto" : "grpc";
    this.isObserved = random.chance(0.15);
    const hasTeams = random.chance(1 / 3);
    this.referee = new Referee(this, hasTeams);

    const names = (prefix: string, most: number) =>
      ["a", "b", "c"].slice(0, random.between(1, most)).map((letter) => `${prefix}-${letter}`);
    for (const name of names("barrier", 2)) this.add("sync-barrier", name);
    const needsStandby = this.faultKinds.some((kind) => kind.includes("leader"));
    for (const name of needsStandby ? ["rm-a", "rm-b"] : names("rm", 2)) this.add("resource-manager", name);
    for (const name of names("am", 2)) this.add("application-master", name);
    for (const name of names("worker", hasTeams ? 2 : 3)) {
      const size = {
        cores: random.between(2, 4),
        memoryBytes: random.between(1, 4) * 2 ** 30,
        poolSize: random.between(0, 2),
      };
      this.add("worker", name, size);
    }
    const cores = this.living("worker").reduce((sum, { size }) => sum + size.cores, 0);
    this.teams = hasTeams ? new TeamsFile(this, cores) : undefined;
  }

  worldOf(process: SimulatedProcess): World {
    const open = (location: string) => this.storage.open(process, location);
    const transport = transportOf(this, process);
    return { clock: process.clock, random: this.random, transport, openStorage: open, openOutput: open };
  }

  addressesOf(kind: ServiceKind): string[] {
    return this.replicas.filter((replica) => replica.kind === kind).map(({ address }) => address);
  }

  /** The replicas that have a process now: those of one kind, or else all. */
  living(kind?: ServiceKind): Replica[] {
    return this.replicas.filter((replica) => replica.process.isAlive && replica.kind === (kind ?? replica.kind));
  }

  /** The containers that have been given a job. */
  get assigned(): Container[] {
    return [...this.containers].filter(({ job }) => job);
  }

  processesOn(host: string): SimulatedProcess[] {
    return [...this.living(), ...this.containers]
      .map(({ process }) => process)
      .filter((process) => process.host === host);
  }

  jobWithId(id: string): Job | undefined {
    return id && this.jobs.find((job) => job.id === id);
  }

  startPodWorker(name: string, size: WorkerSize): Replica {
    return this.add("worker", name, size);
  }

  private add(kind: ServiceKind, name: string, size?: WorkerSize): Replica {
    const replica = new Replica(this, kind, name, size);
    this.replicas.push(replica);
    return replica;
  }
}
