import { LeaseHolder, type LeaseSession } from "./lease-holder.js";
import type { Store } from "./store.js";
import { Term } from "./term.js";

type View = { roster: readonly string[] } | undefined;

/** As services/resource-manager/leadership.ts and job-mirror.ts. */
export class ResourceManager extends LeaseHolder<View> {
  term: Term | undefined;

  protected claim(store: Store, leaseSession: LeaseSession): View {
    if (!store.claim("leader", leaseSession)) return undefined;
    if (this.term) {
      store.roster.set("workers", this.term.roster);
      for (const job of this.term.active.keys()) if (!job.final) store.jobs.set(job.id, true);
      for (const job of this.world.jobs) if (job.final && !this.term.active.has(job)) store.removeJob(job.id);
    }
    return { roster: store.roster.get("workers") ?? [] };
  }

  protected follow(view: View, leaseSession: LeaseSession): void {
    if (!view) return this.term?.scope.close();
    if (this.term) return;
    this.say?.(`leads, and awaits [${view.roster.join(", ")}]`);
    this.world.referee.noteTerm(view.roster);
    this.term = new Term(this, leaseSession.scope.child(), view.roster, () => this.reconcile());
    this.term.scope.onClose(() => (this.term = undefined));
  }
}
