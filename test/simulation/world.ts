import { Referee } from "./checks/referee.js";
import type { Address } from "./engine/link.js";
import { Network } from "./engine/network.js";
import type { Process } from "./engine/process.js";
import { Random } from "./engine/random.js";
import { Timeline } from "./engine/timeline.js";
import { Transcript } from "./engine/transcript.js";
import { Job } from "./job.js";
import { ApplicationMaster } from "./models/application-master.js";
import type { Container } from "./models/container.js";
import { ResourceManager } from "./models/resource-manager.js";
import { Store } from "./models/store.js";
import { SyncBarrier } from "./models/sync-barrier.js";
import { Worker } from "./models/worker.js";

/** One seed's cluster and jobs. A service that dies is started again a while later. */
export class World {
  readonly timeline = new Timeline();
  readonly random: Random;
  readonly transcript: Transcript;
  readonly network: Network;
  readonly store: Store;
  readonly referee = new Referee(this);
  readonly barriers: Address<SyncBarrier>[] = [];
  readonly resourceManagers: Address<ResourceManager>[] = [];
  readonly applicationMasters: Address<ApplicationMaster>[] = [];
  readonly workers: Address<Worker>[] = [];
  readonly jobs: Job[] = [];
  /** The number of the latest term in storage. */
  terms = 0;
  /** Called when a decision is on its way to those whom it concerns. */
  noteDelicateMoment: () => void = () => undefined;

  constructor(seed: number, isTranscribed: boolean) {
    const random = (this.random = new Random(seed));
    this.transcript = new Transcript(this.timeline, isTranscribed);
    this.network = new Network(this.timeline, random, this.transcript);
    this.store = new Store(this);
    const replicas = (service: string, most: number): string[] =>
      Array.from({ length: random.between(1, most) }, (_, index) => `${service}-${"abc"[index]}`);
    for (const name of replicas("barrier", 2)) this.supervise(this.barriers, name, () => new SyncBarrier(this, name));
    for (const name of replicas("rm", 2))
      this.supervise(this.resourceManagers, name, () => new ResourceManager(this, name));
    for (const name of replicas("am", 2))
      this.supervise(this.applicationMasters, name, () => new ApplicationMaster(this, name));
    for (const name of replicas("worker", 3)) {
      const capacity = { cores: random.between(2, 4), memoryBytes: random.between(1, 4) * 2 ** 30 };
      this.supervise(this.workers, name, () => new Worker(this, name, capacity));
    }
    for (let count = random.between(1, 3); count > 0; count--)
      this.jobs.push(new Job(this, `job-${this.jobs.length + 1}`));
  }

  get services(): Process[] {
    return [...this.barriers, ...this.resourceManagers, ...this.applicationMasters, ...this.workers].map(
      ({ server }) => server,
    );
  }

  get containers(): Container[] {
    return this.workers.flatMap(({ server }) => server.containers);
  }

  /** Notes that this seed has come to a kind of fault or recovery. */
  reach(kind: string): void {
    this.transcript.reached.add(kind);
  }

  private supervise<Server extends Process>(addresses: Address<Server>[], name: string, create: () => Server): void {
    const { random, timeline } = this;
    const start = (): Server => {
      const server = create();
      server.scope.onClose(() => {
        server.say?.("is gone");
        timeline.after(random.between(20, random.chance(0.6) ? 500 : 6_000), () => {
          address.server = start();
          address.server.say?.("starts again");
        });
      });
      return server;
    };
    const address = { name, server: start() };
    addresses.push(address);
  }
}
