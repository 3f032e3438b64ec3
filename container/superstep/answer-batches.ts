// Waking the main thread for each of the master's answers would be a sixth of an empty superstep. It needs few of them
// at once, since commits trail behind and skip to the latest answer. So a quick job's answers go to it in batches.
import type { Clock } from "../../base/clock.js";
import type { Tally } from "../../engine/runtime/report.js";
import type { AnswerPace } from "../platform.js";
import type { Answered, FromDriver } from "./driver.js";

/** The answers of a job with under 50 supersteps a second never wait. */
const usualPace: AnswerPace = { burst: 32, everyMs: 20 };

type Post = (message: FromDriver, transfer?: ArrayBuffer[]) => void;

/** The master goes on changing its own. */
const copyOf = (tally: Tally): Tally => ({
  ...tally,
  counters: new Map(tally.counters),
  metrics: new Map(tally.metrics),
  warnings: tally.warnings.slice(),
  interceptorStates: tally.interceptorStates?.slice(),
});

const snapshotOf = ({ answer }: Answered): Uint8Array | undefined =>
  answer.kind === "release" ? answer.snapshot : undefined;

/**
 * Passes a driver's messages on to `post`, in order. While the job's code keeps this thread busy no batch leaves, so
 * the main thread may lack the last 20 ms of supersteps before such a call until it returns.
 */
export function batchAnswers(clock: Clock, post: Post, signal: AbortSignal, pace = usualPace): Post {
  let waiting: Answered[] = [];
  let cancelTimer: (() => void) | undefined;
  /** The state of the token bucket, as Unix time: no answer goes at once before it. */
  let busyUntilMs = -Infinity;

  function flush(): void {
    cancelTimer?.();
    cancelTimer = undefined;
    const superseded = waiting;
    const answered = superseded.pop();
    waiting = [];
    if (answered && !signal.aborted) post({ kind: "answered", answered, superseded });
  }

  function mayWait({ answer, isHeld, updatedMs }: Answered): boolean {
    if (isHeld || answer.kind === "result" || answer.output.length > 0) return false;
    // A long call has kept the timer from firing, and the next one may be as long.
    if (waiting[0] && updatedMs - waiting[0].updatedMs >= pace.everyMs) return false;
    if (waiting.length > 0 || busyUntilMs > updatedMs) return true;
    busyUntilMs = Math.max(busyUntilMs, updatedMs - pace.burst * pace.everyMs) + pace.everyMs;
    return false;
  }

  function add(answered: Answered): void {
    const { answer } = answered;
    const before = waiting.at(-1);
    // A snapshot is dropped only for a later one.
    if (before && snapshotOf(before) && !snapshotOf(answered)) flush();
    else if (before) Object.assign(before.answer, { snapshot: undefined });
    Object.assign(answer, { tally: copyOf(answer.tally) });
    waiting.push(answered);
    busyUntilMs = Math.max(busyUntilMs, answered.updatedMs);
    cancelTimer ??= clock.after(pace.everyMs, flush);
  }

  return (message, transfer) => {
    if (message.kind === "answered" && mayWait(message.answered)) return add(message.answered);
    // Supersteps over gRPC make several of these each, and their order among the answers does not matter.
    if (message.kind !== "send") flush();
    post(message, transfer);
  };
}
