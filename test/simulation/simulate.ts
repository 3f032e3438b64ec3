import { Violation } from "./checks/violation.js";
import { submit } from "./client.js";
import { leaseMs } from "./engine/timers.js";
import { planFaults } from "./fault-plan.js";
import { World } from "./world.js";

const lookEveryMs = 250;
/** How long after the last fault began all must be over. */
const patienceMs = 40 * leaseMs;

export interface Simulation {
  /** The first promise that was broken, or what a state machine threw. */
  readonly failure: string | undefined;
  readonly reached: ReadonlySet<string>;
  /** Empty unless asked for. */
  readonly transcript: string;
}

export function simulate(seed: number, { isTranscribed = false } = {}): Simulation {
  const world = new World(seed, isTranscribed);
  const { timeline, referee, transcript } = world;
  for (const job of world.jobs) timeline.at(job.submitAtMs, () => submit(world, job));
  const deadlineMs = planFaults(world) + patienceMs;
  let failure: string | undefined;
  try {
    for (let unfinished = referee.unfinished(); unfinished; unfinished = referee.unfinished()) {
      if (timeline.nowMs > deadlineMs) throw new Violation(...unfinished);
      timeline.runUntil(timeline.nowMs + lookEveryMs);
      referee.look();
    }
  } catch (error) {
    failure = error instanceof Violation ? error.message : `[no exception] ${(error as Error).stack}`;
  }
  transcript.voiceOf("referee")?.(failure ?? "All is well.");
  return { failure, reached: transcript.reached, transcript: transcript.lines.join("\n") };
}

/** Throws at the first seed that fails, with its transcript. Returns how many seeds reached each kind of event. */
export function sweep(firstSeed: number, count: number): Map<string, number> {
  const tally = new Map<string, number>();
  for (let seed = firstSeed; seed < firstSeed + count; seed++) {
    const { failure, reached } = simulate(seed);
    if (failure) {
      const { transcript } = simulate(seed, { isTranscribed: true });
      throw new Error(
        `Seed ${seed}: ${failure}\nReplay it: SIMULATION_SEED=${seed} npx vitest run test/simulation\n\n${transcript}`,
      );
    }
    for (const kind of reached) tally.set(kind, (tally.get(kind) ?? 0) + 1);
  }
  return tally;
}
