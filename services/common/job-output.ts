import type { JobSpec } from "../../proto/generated/index.js";
import type { Storage } from "../../sdk/storage/storage.js";
import { keys } from "./paths.js";
import type { World } from "./world.js";

type OutputSpec = Pick<JobSpec, "output" | "keepOutput">;

/** True if the job has no output folder of the user's, so that the cluster keeps its files for a download. */
export const isKept = ({ output, keepOutput }: OutputSpec): boolean => keepOutput || output === "";

/** The files that are kept with a job. They are reached through the storage, wherever a process has that mounted. */
export function keptOutput(storage: Storage, jobId: string): Storage {
  const inside = (key: string): string => (key === "" ? keys.output(jobId) : `${keys.output(jobId)}/${key}`);
  return {
    read: (key) => storage.read(inside(key)),
    has: (key) => storage.has(inside(key)),
    size: (key) => storage.size(inside(key)),
    stream: (key, offset) => storage.stream(inside(key), offset),
    write: (key, content) => storage.write(inside(key), content),
    create: (key, content) => storage.create(inside(key), content),
    move: (from, to) => storage.move(inside(from), inside(to)),
    copy: (from, to) => storage.copy(inside(from), inside(to)),
    list: (prefix) => storage.list(inside(prefix)),
    remove: (prefix) => storage.remove(inside(prefix)),
  };
}

/** Where a job's files are once it has succeeded. */
export const outputOf = (
  world: Pick<World, "openOutput">,
  storage: Storage,
  { jobId, spec }: { jobId: string; spec: OutputSpec },
): Storage => (isKept(spec) ? keptOutput(storage, jobId) : world.openOutput(spec.output));
