// Finds why a job has taken long to reach its first superstep.
import { formatDuration } from "../../../base/quantities.js";
import { counted } from "../../../base/wording.js";
import { isLoading } from "../../../cluster/telemetry/profile.js";
import { busiestMs, describePlace, moreRows, namePartitions, skewOf, timesOf } from "./balance.js";
import { about, percent, sentences, usualOverheadMs, type Candidate } from "./finding.js";
import { mean, sum } from "./numbers.js";
import { threadsOf, waysToGrow, type Run, type Threads } from "./run.js";
import { describeKey, howToSpread, keyAmong, mayBeQuickened } from "./stragglers.js";

/** Every job has to read its input, so loading that is even stands out only past this share of the job's time. */
const usualLoadShare = 0.4;

function skewedLoad(run: Run, threads: Threads): Candidate | undefined {
  const skew = skewOf(threads);
  if (!skew) return undefined;
  const { slow, rest, usualMs } = skew;
  const more = moreRows(slow, rest);
  const key = keyAmong(run, skew);
  // A thread's first partition also pays for compiling the code, and for opening the files.
  const isWarmUp = slow.every((partition) => threads.some(([first]) => first === partition));
  if (isWarmUp && !more && mean(timesOf(slow)) - usualMs < usualOverheadMs / 2) return undefined;
  const inCode = mayBeQuickened(run, skew) && run.code !== "map";
  const savingMs = inCode ? skew.quickenedMs : skew.spreadMs;
  // Skew that explains little of a long loading would hide the advice that helps.
  if (savingMs < busiestMs(threads) / 3) return undefined;
  const isOne = slow.length === 1;
  return {
    kind: "load",
    title: "Uneven loading",
    evidence: sentences(
      `${namePartitions(slow)} took ${formatDuration(mean(timesOf(slow)))}${isOne ? "" : " each"} to load, and the others ${formatDuration(usualMs)}.`,
      describePlace(skew),
      more,
      key && describeKey(key),
    ),
    advice: inCode
      ? `Find out what load does there. Loading as quickly as the others would save ${about(savingMs)}.`
      : `${howToSpread(run, skew)} Even partitions would save ${about(savingMs)}.`,
    savingMs,
    partitions: slow.map(({ index }) => index),
  };
}

function readingTip({ code, spec, readsGzip }: Run): string | undefined {
  if (readsGzip) return "One thread reads the whole of a gzip file, so split a large one.";
  if (code === "map" || spec.builtin === "predict")
    return "The job first reads its whole input, to count and check it.";
  if (code === "iterative" || code === "peers") return "If load calls rows(), columns() is far faster.";
  return undefined;
}

function evenLoad(run: Run, threads: Threads): Candidate | undefined {
  const loadMs = busiestMs(threads);
  if (loadMs < usualLoadShare * run.activeMs) return undefined;
  const partitions = threads.flat();
  const rows = sum(partitions.map((partition) => partition.rows));
  return {
    kind: "load",
    title: "Slow loading",
    evidence: sentences(
      `Loading ${rows > 0 ? counted(rows, "row") : "the partitions"} on ${counted(threads.length, "thread")} took ${formatDuration(loadMs)},`,
      `which is ${percent(loadMs / run.totalMs)} of the job's time.`,
    ),
    advice: sentences(
      `Double ${waysToGrow(run)}. With a core for each thread, that would save ${about(loadMs / 2)} of the loading.`,
      readingTip(run),
    ),
    savingMs: loadMs / 2,
  };
}

/** The part of the phase that no partition's time accounts for. That is all of it while the job is still loading. */
function restOfLoad(run: Run, restMs: number, isMeasured: boolean): Candidate | undefined {
  const { job, spec, code, profile, activeMs } = run;
  if (restMs < Math.max(usualOverheadMs, usualLoadShare * activeMs)) return undefined;
  const savingMs = restMs / 2;
  const finding = (evidence: string, advice: string): Candidate => ({
    ...{ kind: "load", title: "Slow loading" },
    ...{ evidence, advice, savingMs },
  });
  const took = formatDuration(restMs);
  const grow = `Double ${waysToGrow(run)}. If the threads share that work evenly, it would save ${about(savingMs)}.`;
  if (!isMeasured)
    return finding(sentences(`Loading has taken ${took}.`, job.reason), sentences(grow, readingTip(run)));
  const initMs = profile.timeline.find(isLoading)?.updateMs ?? 0;
  const halve = `Doing it in half the time would save ${about(savingMs)}.`;
  if (initMs > restMs / 2 && code !== "builtin")
    return finding(
      `init took ${formatDuration(initMs)}, while every container waited.`,
      `Move work out of init. ${halve}`,
    );
  if (spec.partitionBy) return finding(`Sorting the input for --partition-by, and starting, took ${took}.`, grow);
  const steps = code === "map" ? "its imports, its tables and setup" : "its imports and its tables";
  return finding(
    `Before the job could work, each thread spent ${took} outside the loading of partitions.`,
    code === "builtin"
      ? `Look for slow storage, or for other load on the workers. ${halve}`
      : `Look at what the job does as it starts: ${steps}. ${halve}`,
  );
}

export function findSlowLoading(run: Run): (Candidate | undefined)[] {
  const epoch = run.profile.epochs.find(({ partitionLoadMs }) => partitionLoadMs.length > 0);
  if (!epoch) return [restOfLoad(run, run.phases.load, false)];
  const threads = threadsOf(run, epoch, epoch.partitionLoadMs);
  const restMs = run.phases.load - busiestMs(threads) - run.stalls.loadDiskMs;
  return [skewedLoad(run, threads) ?? evenLoad(run, threads), restOfLoad(run, restMs, true)];
}
