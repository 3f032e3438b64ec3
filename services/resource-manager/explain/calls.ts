// Explains the time that a map job has spent in its calls: whether they computed, waited, or were held back.
import { formatDuration } from "../../../base/quantities.js";
import type { Explanation, RowProgress } from "../../../proto/generated/index.js";

/** Containers that have a processor for less than this share of the time are waiting for something. */
const waitingShare = 0.3;

const percent = (share: number): string => `${Math.round(100 * share)}%`;

/** `share` says in words how much of the job's time the calls took. */
export function explainCalls(
  { done, retries, callMs, rateLimitMs, backoffMs }: RowProgress,
  share: string,
  processorShare: number,
): Pick<Explanation, "verdict" | "advice"> {
  const inCodeMs = Math.max(0, callMs - rateLimitMs - backoffMs);
  const calls = `The calls took ${share}`;
  if (rateLimitMs > Math.max(inCodeMs, backoffMs)) {
    return {
      verdict: `${calls}, and waited for the rate limit for ${percent(rateLimitMs / callMs)} of that.`,
      advice: "More containers will not help. Raise callsPerSecond, or put many rows in one call with batch.",
    };
  }
  if (backoffMs > inCodeMs) {
    return {
      verdict: `${calls}, and paused before their ${retries} retries for ${percent(backoffMs / callMs)} of that.`,
      advice:
        "The log has the causes. If a server is overloaded, set callsPerSecond below its limit. Otherwise raise concurrency.",
    };
  }
  const verdict =
    done > 0 ? `${calls}, at ${formatDuration(inCodeMs / done)} for each row.` : `${calls}, and no row is done.`;
  const advice =
    processorShare < waitingShare
      ? `The containers had a processor for only ${percent(processorShare)} of that time. If the calls wait for a server, raise concurrency or use batch.`
      : "The calls keep their processors busy. Make them faster, or add workers.";
  return { verdict, advice };
}
