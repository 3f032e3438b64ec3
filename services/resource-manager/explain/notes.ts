// What an explanation says beside its findings: what to do about a job's end, and facts that have cost little time.
import type { JobErrorCode } from "../../../proto/generated/index.js";
import { hasEnded } from "../jobs/active-job.js";
import { percent, sentences, type Candidate } from "./finding.js";
import { describeSpill, spillRemedy, trainsOnMaster } from "./overheads.js";
import { computeName, processorShare, waysToGrow, type Run } from "./run.js";
import { describeKey, keyRemedy } from "./stragglers.js";

/** Threads that have a processor for less than this share of their compute time are waiting or starved. */
const starvedShare = 0.7;

function remedyFor({ job, code }: Run): string {
  const isOwn = code !== "builtin";
  const logs = `\`lockstep logs ${job.jobId}\``;
  const remedies: Partial<Record<JobErrorCode, string>> = {
    JOB_ERROR_CODE_JOB_ERROR: isOwn
      ? `Mend what its error names. ${logs} has what it printed.`
      : "Its error names the parameter, input or limit to change.",
    JOB_ERROR_CODE_TIMEOUT: "It ran out of time. Raise --timeout, which counts from the submission.",
    JOB_ERROR_CODE_SUPERSTEP_TIMEOUT: `One superstep took too long. Raise --superstep-timeout${isOwn ? ", or find the call that hangs" : " or --containers"}.`,
    JOB_ERROR_CODE_CRASH: `Its containers kept exiting, and ${logs} has their last words.`,
    JOB_ERROR_CODE_OUT_OF_MEMORY:
      code === "commands"
        ? "Raise the memory of the group that ran out."
        : "It ran out of memory. Raise --memory or --containers.",
    JOB_ERROR_CODE_COMMAND_FAILED: `Its error names the instance, and ${logs} has what that printed.`,
    JOB_ERROR_CODE_INVALID: "It could not start as it was asked for. Change what its error names, and submit it again.",
    JOB_ERROR_CODE_DEPENDENCY_FAILED: "The fault lies in a job that it waited for, which its error names.",
    JOB_ERROR_CODE_WORKER_LOST: "Its workers kept going down. Look at their logs, and at their machines' memory.",
    JOB_ERROR_CODE_CLUSTER_ERROR: "The fault is the cluster's. Its error says what could not be started or reached.",
    JOB_ERROR_CODE_STORAGE_ERROR: "The fault lies in storage. Its error says what could not be read or written.",
  };
  return remedies[job.errorCode] ?? "Its error gives the cause.";
}

function aboutEnd(run: Run): string | undefined {
  const { state, jobId, progress } = run.job;
  const canResume = run.code !== "commands" && (progress?.supersteps ?? 0) > 0;
  const resume = canResume ? `\`lockstep resume ${jobId}\` goes on from its last commit.` : undefined;
  if (state === "JOB_STATE_FAILED") return sentences(remedyFor(run), resume);
  return state === "JOB_STATE_CANCELLED" ? resume : undefined;
}

/** For a job that has spent most of its time on its own work, with nothing in the way. */
function aboutComputing(run: Run): string | undefined {
  const { code, phases, totalMs, spec, job } = run;
  if (trainsOnMaster(run))
    return "The master did nearly all of the training, as it does for a small table, so more containers would not help.";
  if (phases.compute < totalMs / 2) return undefined;
  const share = percent(phases.compute / totalMs);
  if (code === "commands") return `The commands ran for ${share} of that time. Their logs may say more.`;
  const processor = processorShare(run);
  if (processor < starvedShare) {
    const wait = code === "builtin" ? "the job waits for storage" : "the job's code waits for something";
    return `Computing took ${share} of that time, and the threads had a processor for only ${percent(processor)} of it. Either ${wait}, or the workers' machines run more threads than they have cores.`;
  }
  const flags = job.progress?.rows ? "--containers" : waysToGrow(run);
  const hot = code === "map" ? "the calls" : computeName(run);
  return `Computing took ${share} of that time. To go faster, ${spec.builtin ? "" : `make ${hot} quicker, or `}raise ${flags}.`;
}

export function notesOn(run: Run, findings: readonly Candidate[]): string[] {
  const { job, phases, totalMs } = run;
  const { largeKey, spill } = job.progress ?? {};
  const isStuck = !hasEnded(job) && phases.other > totalMs / 2;
  const isKeyNamed = findings.some(({ partitions }) => partitions?.includes(largeKey?.partition ?? -1));
  const isSpillNamed = findings.some(({ kind }) => kind === "spill");
  const isSound = findings.length === 0 && job.state !== "JOB_STATE_FAILED";
  return [
    aboutEnd(run),
    isStuck && job.reason,
    largeKey && !isKeyNamed && `${describeKey(largeKey)} ${keyRemedy}`,
    spill && !isSpillNamed && `${describeSpill(spill)} ${spillRemedy(spill)}.`,
    isSound && aboutComputing(run),
  ].filter((note): note is string => !!note);
}
