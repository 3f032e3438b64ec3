// The supersteps of a map job, which the main thread answers by itself while the job's threads go on with their calls.
// Its master runs here too, since it needs none of the job's code. The hooks of its interceptors get a thread of their own.
import { onAbort } from "../../base/scope.js";
import { createMapMaster } from "../../engine/map/master.js";
import type { MapSettings, Order } from "../../engine/map/messages.js";
import { Rounds } from "../../engine/map/rounds.js";
import type { MasterAnswer } from "../../engine/runtime/roles.js";
import type { ContainerTiming, Failure } from "../../proto/generated/index.js";
import type { Assignment } from "../assignment.js";
import type { ContainerPlatform } from "../platform.js";
import type { Task } from "../task.js";
import type { ThreadNews, TimedAnswer } from "../threads/protocol.js";
import type { ThreadPool } from "../threads/thread-pool.js";
import type { SuperstepWork } from "./driver.js";
import { reportsOf } from "./messages.js";

export interface MapWorkContext {
  readonly platform: ContainerPlatform;
  readonly assignment: Assignment;
  readonly threads: ThreadPool;
  readonly task: Task;
  readonly settings: MapSettings;
  /** Aborts when the epoch is over. */
  readonly signal: AbortSignal;
  readonly isPausing: () => boolean;
  readonly fail: (failure: Failure) => void;
}

const noTiming = (): ContainerTiming => ({
  computeMs: 0,
  processorMs: 0,
  partitionMs: [],
  partitionRows: [],
  spans: "",
});

/** Starts the threads' calls for one epoch. */
export function mapWork(context: MapWorkContext): SuperstepWork {
  const { platform, assignment, threads, task, settings, signal, isPausing, fail } = context;
  const { clock } = platform.world;
  const { seed, chaos, interceptors, threads: threadCount } = assignment.submission.spec;
  const channels = Array.from({ length: threadCount }, () => platform.channel<Order, ThreadNews>());
  const senders = channels.map(([own]) => own.postMessage.bind(own));
  const rounds = new Rounds(clock, task.epoch.index, task.epoch.containers, senders);
  let timing = noTiming();
  let roles: ReturnType<typeof createMapMaster>;

  channels.forEach(([own], thread) => {
    onAbort(signal, () => own.close());
    own.on("message", (message) => {
      if ("failure" in message) return fail(message.failure);
      // Each thread gives the processor time of the whole process.
      if (thread === 0) timing.processorMs += message.processorMs;
      timing.spans += message.spans ?? "";
      rounds.hear(thread, message.news);
    });
  });
  threads.mapRows(task.epoch.containers, (thread) => channels[thread]![1]);

  async function timed(answer: () => Promise<MasterAnswer>): Promise<TimedAnswer> {
    const startMs = clock.now();
    const rowsBefore = roles.inner.acceptedRows;
    const given = await answer();
    return {
      ...given,
      timing: { ...noTiming(), computeMs: clock.now() - startMs },
      rows: roles.inner.acceptedRows - rowsBefore,
    };
  }

  return {
    async compute({ superstep, value }) {
      const parts = await rounds.step(value);
      // The threads work all the while, so all of a round is computing. The master cuts this to the round's length.
      const own = { ...timing, computeMs: Infinity };
      timing = noTiming();
      return { superstep, parts, reports: [], timing: own };
    },
    async begin(loaded, restored) {
      await threads.checkReadings(loaded);
      const { crashes, reached } = task;
      const containers = task.placements.map(({ containerId }) => containerId);
      const loadReports = reportsOf(loaded);
      const epoch = { containers, threads: threadCount, crashes, reached, loadReports, isPausing };
      const hooks = interceptors.length > 0 ? threads.masterHooks() : undefined;
      roles = createMapMaster(settings, { ...epoch, maxSupersteps: Infinity, clock, seed, chaos }, hooks);
      const { master } = roles;
      return timed(() =>
        restored ? master.resume(restored.supersteps, restored.snapshot, restored.tally) : master.start(loadReports),
      );
    },
    update: ({ superstep, parts }) => timed(() => roles.master.update(superstep, { parts, reports: [] }, false)),
  };
}
