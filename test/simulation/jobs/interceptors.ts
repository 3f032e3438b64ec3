// The interceptors of a simulated job: one that counts all its hooks, and one that ends the job in its last superstep.
import { keys } from "../../../cluster/storage-layout.js";
import { interceptor } from "../../../engine/interceptors/definition.js";
import type { GivenInterceptor } from "../../../engine/interceptors/support.js";
import type { JobSpecInit, Progress } from "../../../proto/generated/index.js";
import { storageLocation } from "../world/storage.js";
import type { Answer, Job } from "./job.js";

const isMap = (job: Job): boolean => job.kind.name === "map";
const hasAfterJobRound = (job: Job): boolean => !isMap(job) && job.temper !== "partial";

/** A peers job takes two more, to gather its result and to return it. A graph job has counted its gathering. */
const superstepsOf = (job: Job): number => job.supersteps + ({ peers: 2, graph: 1 }[job.kind.name] ?? 0);

export const isStopped = (job: Job): boolean => job.has.interceptors && !isMap(job);

function counting(job: Job) {
  const count = (ctx) => ctx.count("partition hooks");
  return interceptor({
    name: "counting",
    master: {
      beforeJob: (ctx) => ctx.count("starts"),
      beforeSuperstep({ state, count }) {
        state.open = (state.open ?? 0) + 1;
        // How many rounds a map job takes depends on timing.
        if (!isMap(job)) count("supersteps");
      },
      afterSuperstep: ({ state }) => state.open--,
      afterJob: ({ state, count }) => count("ends", 1 + state.open),
    },
    partition: isMap(job)
      ? undefined
      : {
          beforeJob: count,
          beforeSuperstep: count,
          afterSuperstep: count,
          afterJob: hasAfterJobRound(job) ? count : undefined,
        },
  });
}

/** Once its decision is stored it never asks again, so the job ends only if that outlasts each recovery. */
function stopping(job: Job) {
  const { storage, transcript } = job.cluster;
  return interceptor({
    name: "stopping",
    master: {
      beforeSuperstep({ jobId, superstep, stop }) {
        if (!isStopped(job) || superstep + 1 !== superstepsOf(job)) return;
        if (!storage.files.has(`${storageLocation}/${keys.prepared(jobId)}/interceptors/stop`)) stop("It is time.");
        else transcript.reach("stop outlasted a recovery");
      },
    },
  });
}

export const interceptorsOf = (job: Job): GivenInterceptor[] =>
  job.has.interceptors ? [counting(job), stopping(job)].map((definition) => ({ definition, paramsJson: "{}" })) : [];

export const interceptorSpec = (job: Job, bundle: string): JobSpecInit => ({
  interceptors: interceptorsOf(job).map(() => ({ bundle })),
});

/** A job's answer with what its interceptors add to it. */
export function withInterceptors(job: Job, answer: Answer): Answer & Pick<Progress, "endedEarly"> {
  if (!job.has.interceptors) return { ...answer, endedEarly: undefined };
  job.cluster.transcript.reach(`${job.kind.name} job intercepted`);
  const counters = { ...answer.counters, starts: 1, ends: 1 };
  if (isMap(job)) return { ...answer, counters, endedEarly: undefined };
  const { partitions } = job;
  const steps = ["peers", "graph"].includes(job.kind.name)
    ? partitions * superstepsOf(job)
    : answer.counters.calls - partitions;
  const hooks = 2 * steps + partitions * (hasAfterJobRound(job) ? 2 : 1);
  return {
    ...answer,
    counters: { ...counters, supersteps: superstepsOf(job), "partition hooks": hooks },
    endedEarly: { interceptor: "stopping", reason: "It is time." },
  };
}
