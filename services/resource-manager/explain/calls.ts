// Finds what has held the calls of a map job back: its rate limit, pauses before retries, or too few calls in flight.
import { formatDuration } from "../../../base/quantities.js";
import { counted } from "../../../base/wording.js";
import { about, percent, type Candidate } from "./finding.js";
import { processorShare, type Run } from "./run.js";

/** Threads that have a processor for less than this share of the time are waiting, and not merely sharing their cores. */
const waitingShare = 0.15;
/** Calls that spend more than this share of their time held back would gain nothing from more of them in flight. */
const heldShare = 0.25;

export function findSlowCalls(run: Run): (Candidate | undefined)[] {
  const rows = run.job.progress?.rows;
  if (!rows || rows.callMs === 0 || run.code !== "map") return [];
  const { done, retries, callMs, rateLimitMs, backoffMs } = rows;
  const callingMs = run.phases.compute;
  const limitShare = rateLimitMs / callMs;
  const backoffShare = backoffMs / callMs;

  // At twice the rate, the calls' own time may be the limit.
  const limitMs = callingMs * Math.min(0.5, limitShare);
  const rateLimit: Candidate = {
    kind: "rate-limit",
    title: "The rate limit",
    evidence: `The calls waited for the rate limit for ${percent(limitShare)} of their time.`,
    advice: `More containers will not help. Double callsPerSecond, or put twice the rows in a call with batch. That would save ${about(limitMs)}.`,
    savingMs: limitMs,
  };
  const pausedMs = callingMs * backoffShare;
  const pauses: Candidate = {
    kind: "retries",
    title: "Retries",
    evidence: `The calls paused for ${percent(backoffShare)} of their time, before ${retries} ${retries === 1 ? "retry" : "retries"}.`,
    advice: `The job's log has the causes. If a server is overloaded, set callsPerSecond below its limit. Calls that succeed at once would save ${about(pausedMs)}.`,
    savingMs: pausedMs,
  };
  const share = processorShare(run);
  const threads = run.epochs.at(-1)?.threads.length ?? Infinity;
  const isWaiting = share < waitingShare && limitShare + backoffShare < heldShare && done > threads;
  const concurrency: Candidate = {
    kind: "concurrency",
    title: "Too few calls in flight",
    evidence: `The calls take ${formatDuration(callMs / done)} for each of ${counted(done, "row")}, and the threads had a processor for only ${percent(share)} of that time.`,
    advice: `Double concurrency, if the server that they wait for can take it. That would save ${about(callingMs / 2)}.`,
    savingMs: callingMs / 2,
  };
  return [rateLimit, pauses, isWaiting ? concurrency : undefined];
}
