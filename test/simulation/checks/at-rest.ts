// What must hold in the end: every job has ended, and has left nothing but its record and its output.
import { keys, znodes } from "../../../cluster/storage-layout.js";
import type { Cluster } from "../cluster.js";
import type { Job } from "../jobs/job.js";
import type { Check } from "./referee.js";
import { storageLocation } from "../world/storage.js";

/** The folder of a job that has succeeded holds just its output, and that of any other is as it was. */
function wrongInOutputFolder(cluster: Cluster, job: Job): string | undefined {
  const folder = job.spec.output;
  if (folder === "" || cluster.jobs.some(({ resumes }) => resumes === job)) return undefined;
  const { expectedFiles } = job.referee;
  const expected = expectedFiles ?? job.oldFiles;
  const changed = Object.keys(expected).find(
    (name) => cluster.storage.files.get(`${folder}/${name}`)?.bytes.toString() !== expected[name],
  );
  if (changed) return `${folder}/${changed} is missing or wrong`;
  // A job whose output could not be put in place leaves its staged files to its user.
  const hasKeptStaged = job.final.epochId !== "" || job.resumes?.final.epochId;
  const isExpected = (name: string): boolean =>
    name in expected || (name === "_SUCCESS" && expectedFiles) || (hasKeptStaged && name.startsWith(".lockstep-"));
  // A write that lands after its writer has died or given up can come after the last sweep of a hidden folder.
  const isLateAndHidden = (path: string): boolean =>
    cluster.storage.files.get(path).isLate && path.includes("/.lockstep-");
  const extra = cluster.storage
    .pathsBelow(folder)
    .find((path) => !isExpected(path.slice(folder.length + 1)) && !isLateAndHidden(path));
  return extra && `${extra} is left`;
}

function leftOfJob(cluster: Cluster, job: Job): string | undefined {
  const { id, name } = job;
  if (cluster.store.tree.node(znodes.job(id))) return `${name} still has its znode`;
  if (cluster.referee.grants.jobs.get(job)?.call.isOpen) return `An application-master still drives ${name}`;
  if (cluster.isObserved && !job.referee.hasRootSpan) return `The trace of ${name} has no root`;
  const hasSucceeded = job.final.job.state === "JOB_STATE_SUCCEEDED";
  for (const key of [keys.active(id), ...(hasSucceeded ? [keys.work(id)] : [])]) {
    const [path] = cluster.storage.pathsBelow(`${storageLocation}/${key}`);
    if (path) return `${path} is left`;
  }
  return wrongInOutputFolder(cluster, job);
}

function leftOnMachines(cluster: Cluster): string | undefined {
  const [container] = cluster.assigned;
  if (container) return `${container.process.name} still runs`;
  const [pod] = cluster.kubernetes?.pods.keys() ?? [];
  if (pod) return `Pod ${pod} is left`;
  for (const { name, machine } of cluster.living("worker")) {
    const stream = cluster.referee.grants.workers.get(name);
    if (stream?.call.isOpen && stream.plan.length > 0) return `${name} still has a container in its plan`;
    if (machine.folders.size > 0) return `${name} still has a job's folder`;
  }
  return undefined;
}

/** What keeps the cluster from being at rest, if anything. */
export function findUnrest(cluster: Cluster): [Check, string] | undefined {
  const open = cluster.jobs.find(({ isDone }) => !isDone);
  if (open) return ["an end", `${open.name} has not ${open.final ? "been told to the client" : "ended"}`];
  const left = leftOnMachines(cluster) ?? cluster.jobs.map((job) => leftOfJob(cluster, job)).find(Boolean);
  return left ? ["nothing left", left] : undefined;
}

/** Once the time for which jobs are kept has passed, storage holds nothing of them, not even in the history. */
export function findUnremoved(cluster: Cluster): [Check, string] | undefined {
  const isForGood = (path: string): boolean =>
    path.startsWith(`${storageLocation}/${keys.terms}/`) || path === `${storageLocation}/${keys.usage}`;
  const path = cluster.storage
    .pathsBelow(storageLocation)
    .find((each) => !isForGood(each) && !cluster.storage.files.get(each).isLate);
  return path ? ["nothing left", `${path} has not been removed`] : undefined;
}
