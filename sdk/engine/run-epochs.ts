import { limits } from "../limits.js";
import { JobFailure } from "./job-failure.js";
import type { OutputPiece, Tally } from "./report.js";
import type { Answer, LoadedPartition, MasterRole, PartitionRole } from "./roles.js";

/** The roles of one epoch. `step` runs all of the job's partitions. */
export interface LocalEpoch extends Pick<PartitionRole, "step"> {
  readonly master: MasterRole;
}

interface LocalCommit {
  readonly supersteps: number;
  readonly position: Uint8Array;
  readonly tally: Tally;
  readonly pieces: number;
}

/** Runs a job to its end in this process. As on a cluster, an error that asks for it takes the job back to its commit. */
export async function runEpochs(
  loaded: readonly LoadedPartition[],
  openEpoch: () => LocalEpoch,
): Promise<{ answer: Answer & { kind: "result" }; output: OutputPiece[] }> {
  const output: OutputPiece[] = [];
  let commit: LocalCommit | undefined;
  let reached = -1;
  for (let failures = 1; ; failures++) {
    const epoch = openEpoch();
    output.length = commit?.pieces ?? 0;
    try {
      let answer = await (commit
        ? epoch.master.resume(commit.supersteps, commit.position, structuredClone(commit.tally))
        : epoch.master.start(loaded.flatMap(({ loadReport }) => loadReport ?? [])));
      for (;;) {
        for (const piece of answer.output) output.push(piece);
        if (answer.kind === "result") return { answer, output };
        const { supersteps, position, tally, release } = answer;
        if (position) commit = { supersteps, position, tally: structuredClone(tally), pieces: output.length };
        if (supersteps > reached) [reached, failures] = [supersteps, 1];
        answer = await epoch.master.update(supersteps, await epoch.step(supersteps, release), false);
      }
    } catch (error) {
      if (!(error instanceof JobFailure && error.isRetryable) || failures === limits.consecutiveFailures) throw error;
    }
  }
}
