import type { Storage } from "../../sdk/storage/storage.js";
import { keys } from "./paths.js";
import { records, unlessDamaged, type KeptProfile } from "./records.js";

export function newProfile(submittedAtMs: number): KeptProfile {
  return {
    formatVersion: 0,
    owners: 0,
    phases: {
      ...{ queue: 0, launch: 0, load: 0, compute: 0, waiting: 0, transfer: 0, update: 0, checkpoint: 0 },
      ...{ recovery: 0, resize: 0, finish: 0, other: 0 },
    },
    untilMs: submittedAtMs,
    currentPhase: "queue",
    epochs: [],
    timeline: [],
    series: [],
    partitionRows: [],
    supersteps: 0,
    trace: { spentSpans: 0, slowestMs: 0, folded: null },
  };
}

/** A profile is only an aid, so one that is damaged counts as none. */
export async function readProfile(storage: Storage, jobId: string): Promise<KeptProfile | undefined> {
  return unlessDamaged(records.profile, await storage.read(keys.profile(jobId)));
}
