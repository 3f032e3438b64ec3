// What every built-in job provides beside the job itself.
import type { Job } from "../../engine/job.js";
import type { PinnedFile } from "../../io/input/files/pinned-file.js";
import type { CheckedOptions } from "../../io/input/records/options.js";

/** What a job is about to be submitted with. */
export interface Submission {
  readonly input: { readonly files: readonly PinnedFile[]; readonly options: CheckedOptions };
  /** The local paths of the side files, by name. */
  readonly files: ReadonlyMap<string, string>;
}

export interface Builtin {
  readonly job: Job;
  /** Throws an "invalid" `LockstepError` for what is sure to fail. `params` are as the job's schema returned them. */
  check(params: unknown, submission: Submission): Promise<void>;
  /** A short table for a person, without a final line break. `result` is parsed from the result's JSON. */
  summarize(result: unknown): string;
}
