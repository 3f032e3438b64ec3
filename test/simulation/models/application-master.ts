import type { Epoch } from "../../../proto/generated/index.js";
import { Link } from "../engine/link.js";
import type { Job } from "../job.js";
import { JobDriver } from "./job-driver.js";
import { LeaseHolder, type LeaseSession } from "./lease-holder.js";
import type { Store } from "./store.js";

/** The jobs that a tenure owns, each with its stored epoch. */
type View = Map<Job, Epoch | undefined>;

/** As services/application-master/ownership.ts. */
export class ApplicationMaster extends LeaseHolder<View> {
  readonly drivers = new Map<Job, JobDriver>();
  readonly resourceManager = new Link(this, this.world.resourceManagers);
  readonly syncBarrier = new Link(this, this.world.barriers);

  protected claim(store: Store, leaseSession: LeaseSession): View {
    const owned = this.world.jobs.filter(({ id }) => store.jobs.get(id) && store.claim(id, leaseSession));
    return new Map(owned.map((job) => [job, store.epochs.get(job.id)]));
  }

  protected follow(owned: View, leaseSession: LeaseSession): void {
    for (const [job, driver] of this.drivers) if (!owned.has(job)) driver.scope.close();
    for (const [job, stored] of owned) {
      if (this.drivers.has(job)) continue;
      const driver = new JobDriver(this, job, leaseSession, stored, () => this.reconcile());
      this.drivers.set(job, driver);
      driver.scope.onClose(() => this.drivers.delete(job));
    }
  }
}
