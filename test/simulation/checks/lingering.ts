import { leaseMs } from "../engine/timers.js";
import type { Job } from "../job.js";
import type { Term } from "../models/term.js";
import type { World } from "../world.js";
import { Violation, type Check } from "./violation.js";

type Blemish = [Check, string];

/** A container that its job was granted is put to work at the end of a superstep. */
function idleContainers({ containers }: World, job: Job): Blemish[] {
  if (job.temper !== "sound") return [];
  return containers
    .filter((container) => container.job === job && container.loaded.size === 0)
    .map(({ name }) => ["size", `${name} holds no partition`]);
}

/** A demand that was lost with a stream would keep room for containers that the job has dropped. */
function staleDemand({ applicationMasters }: World, job: Job, { scheduler }: Term): Blemish[] {
  const wanted = applicationMasters.flatMap(({ server }) => server.drivers.get(job)?.wanted ?? []);
  const known = scheduler.jobs.get(job.id);
  const isKnown = known?.minimum !== undefined && [...known.containers.keys()].every((id) => wanted.includes(id));
  return isKnown ? [] : [["capacity", `The resource-manager does not know what ${job.id} wants`]];
}

/** Finds what may be so for a moment, or under a fault, but must not last in a cluster that is left alone. */
export class Lingering {
  private sinceMs = new Map<string, number>();

  constructor(private readonly world: World) {}

  /** `term` is undefined while there is no one leader, or a fault may still be felt. */
  look(term: Term | undefined): void {
    const { world, sinceMs: before } = this;
    const { nowMs } = world.timeline;
    this.sinceMs = new Map();
    for (const job of term?.active.keys() ?? []) {
      for (const [check, what] of [...idleContainers(world, job), ...staleDemand(world, job, term!)]) {
        const forMs = nowMs - (before.get(what) ?? nowMs);
        if (forMs > 2 * leaseMs + job.superstepMs) throw new Violation(check, `${what}, after ${forMs} ms.`);
        this.sinceMs.set(what, nowMs - forMs);
      }
    }
  }
}
