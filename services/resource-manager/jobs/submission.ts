// Turns a request to submit or resume a job into a stored submission. A job's id is a hash of its request id, and its
// submission is stored by create-if-absent, so a request that is repeated, to any leader, makes one job.
import { createHash } from "node:crypto";
import { LockstepError } from "../../../base/errors.js";
import { limits } from "../../../base/limits.js";
import { resumableFields } from "../../../client/job-options.js";
import { stateName } from "../../../client/status.js";
import { defaultLocale, defaultTimeZone } from "../../../cluster/job-environment.js";
import { entriesOf, readSubmission, records, toNamed, type Submission } from "../../../cluster/records.js";
import { isKept, keys } from "../../../cluster/storage-layout.js";
import { dependenciesOf, sourcesOf } from "../../../cluster/submission.js";
import type { Traceparent } from "../../../cluster/telemetry/spans.js";
import { containsPath } from "../../../io/output/overlap.js";
import type { Job, JobSpec, ResumeJobRequest, SubmitJobRequest } from "../../../proto/generated/index.js";
import type { ReplicaContext } from "../context.js";
import type { Term } from "../leadership.js";
import { ActiveJob, hasEnded, hasSucceeded, statusOf } from "./active-job.js";
import { admit, admitResumed, admitWaiting, type Admitted } from "./admission.js";
import { checkSpec } from "./check-spec.js";
import { neededJobsOf, type JobRegistry } from "./registry.js";
import type { Hold } from "./removal.js";
import { differenceFrom, hashRequest } from "./repeated-request.js";
import { uploadsOf } from "./uploads.js";

const sha256 = (text: string): string => createHash("sha256").update(text).digest("hex");

/** The part of a submission that depends on what was asked for. */
type Prepared = Admitted & Pick<Submission, "resumes" | "isWaiting" | "linkedTraceparents">;

/** A job that another names. */
interface Dependency {
  readonly status: Job;
  readonly submission: Submission;
}

function resumedSpec(old: JobSpec, request: ResumeJobRequest): JobSpec {
  const output = old.keepOutput ? "" : old.output;
  const spec = { ...old, output, env: toNamed(new Map(entriesOf([...old.env, ...request.env]))) };
  for (const field of resumableFields) spec[field] = request[field] ?? spec[field];
  if (spec.containers > 0) spec.minContainers = Math.min(spec.minContainers, spec.containers);
  return checkSpec(spec);
}

function checkMayYetSucceed(jobId: string, dependencies: readonly Dependency[]): void {
  const lost = dependencies.find(({ status }) => hasEnded(status) && !hasSucceeded(status))?.status;
  if (!lost) return;
  throw new LockstepError(
    "conflict",
    `Job ${jobId} never started, and ${lost.jobId}, which it waited for, is ${stateName(lost.state)}. Resume that job, and submit this one again with the new id.`,
  );
}

export class Submitter {
  /** The output folders of submissions on their way to storage, by job. */
  private readonly reservedOutputs = new Map<string, string>();

  constructor(private readonly context: ReplicaContext) {}

  submit(term: Term, request: SubmitJobRequest, caller: Traceparent): Promise<Job> {
    const checked = checkSpec(request.spec);
    const spec = { ...checked, timeZone: checked.timeZone || defaultTimeZone, locale: checked.locale || defaultLocale };
    const prepare = async (jobId: string, hold: Hold): Promise<Prepared> => {
      await hold.add(dependenciesOf(spec), uploadsOf(spec));
      await term.uploads.claim(spec);
      const dependencies = await this.findDependencies(term.jobs, spec);
      const podTemplate = await this.podTemplateFor(spec);
      return { ...(await this.admitAfter(dependencies, jobId, { ...spec, podTemplate })), resumes: [] };
    };
    return this.accept(term, request, caller, prepare, (stored) =>
      differenceFrom(stored, spec, request.requestId, this.context.storageLocation),
    );
  }

  resume(term: Term, request: ResumeJobRequest, caller: Traceparent): Promise<Job> {
    const { jobs } = term;
    return this.accept(term, request, caller, async (jobId, hold) => {
      await hold.add([request.jobId]);
      const { state } = statusOf(await jobs.find(request.jobId));
      if (state !== "JOB_STATE_FAILED" && state !== "JOB_STATE_CANCELLED") {
        throw new LockstepError(
          "conflict",
          `Only a failed or cancelled job can be resumed, and ${request.jobId} is ${stateName(state)}.`,
        );
      }
      const old = await readSubmission(this.context.storage, request.jobId);
      if (old.spec.commands) {
        throw new LockstepError("conflict", "A job of command groups has no commit to resume from. Submit it again.");
      }
      await hold.add(neededJobsOf(old));
      // If the output folder was away at the job's end, it may still hold part of the job's output.
      await jobs.cleanUp(request.jobId);
      const spec = resumedSpec(old.spec, request);
      const resumes = [old.jobId, ...old.resumes];
      if (!old.isWaiting) {
        const admitted = await admitResumed(this.context, jobId, spec, old);
        return { ...admitted, resumes, isWaiting: false, linkedTraceparents: old.linkedTraceparents };
      }
      // A job that never got past its wait has no commit and no files, so it waits again.
      const dependencies = await this.findDependencies(jobs, spec);
      checkMayYetSucceed(old.jobId, dependencies);
      return { ...(await this.admitAfter(dependencies, jobId, spec)), resumes };
    });
  }

  /** Rejects as "not-found" if the spec names a job that the cluster does not have. */
  private findDependencies(jobs: JobRegistry, spec: JobSpec): Promise<Dependency[]> {
    return Promise.all(
      dependenciesOf(spec).map(async (jobId) => {
        const found = await jobs.find(jobId);
        const submission =
          found instanceof ActiveJob ? found.submission : await readSubmission(this.context.storage, jobId);
        return { status: statusOf(found), submission };
      }),
    );
  }

  /** A job is accepted also if one that it names has failed, so that the outcome does not depend on which came first. */
  private async admitAfter(
    dependencies: readonly Dependency[],
    jobId: string,
    spec: JobSpec,
  ): Promise<Omit<Prepared, "resumes">> {
    const isWaiting = !dependencies.every(({ status }) => hasSucceeded(status));
    const others = dependencies.map(({ submission }) => submission);
    const sources = sourcesOf(spec);
    const folders = others.flatMap((other) =>
      sources.includes(other.jobId) && !isKept(other.spec) ? other.spec.output : [],
    );
    const admitted = await (isWaiting
      ? admitWaiting(this.context, jobId, spec, folders)
      : admit(this.context, jobId, spec));
    return { ...admitted, isWaiting, linkedTraceparents: others.map(({ traceparent }) => traceparent) };
  }

  /**
   * Stores the job that `prepare` admits, unless the request id has a job already. That job is returned if the request
   * has the same hash and `findDifference` finds nothing, and any other request is refused.
   */
  private async accept(
    { jobs, removal }: Term,
    request: { requestId: string },
    callerTraceparent: Traceparent,
    prepare: (jobId: string, hold: Hold) => Promise<Prepared>,
    findDifference?: (stored: Submission) => Promise<string | undefined>,
  ): Promise<Job> {
    const { world, storage, tracer } = this.context;
    const startMs = world.clock.preciseUnixMs();
    if (request.requestId.length > limits.nameLength) {
      throw new LockstepError("too-large", `A request id may have at most ${limits.nameLength} characters.`);
    }
    const jobId = `job-${sha256(request.requestId || world.random.hex(16)).slice(0, 16)}`;
    const requestSha256 = hashRequest(request);
    const hold = removal.hold(jobId);
    try {
      if (!(await storage.has(keys.submission(jobId)))) {
        await removal.finish(jobId);
        if (jobs.active.size >= limits.activeJobs) {
          throw new LockstepError(
            "too-large",
            `The cluster has ${limits.activeJobs} unfinished jobs, which is its limit.`,
          );
        }
        const admitted = await prepare(jobId, hold);
        this.reserveOutput(jobs, jobId, admitted.spec.output);
        const traceparent = tracer.begin(callerTraceparent);
        const submission = {
          ...admitted,
          jobId,
          submittedAtMs: Math.floor(startMs),
          traceparent,
          callerTraceparent,
          requestSha256,
          dataPlaneKey: world.random.hex(32),
        };
        if (await storage.create(keys.submission(jobId), records.submission.encode(submission))) {
          const job = await jobs.find(jobId);
          if (job instanceof ActiveJob) job.log.info({ name: admitted.spec.name }, "Accepted the job.");
          tracer.emit({ name: "submit", parent: traceparent, startMs, endMs: world.clock.preciseUnixMs() });
          return statusOf(job);
        }
      }
      const stored = await readSubmission(storage, jobId);
      const difference =
        stored.requestSha256 === requestSha256 ? await findDifference?.(stored) : "its code or options differ";
      if (difference === undefined) return statusOf(await jobs.find(jobId));
      throw new LockstepError(
        "already-exists",
        `Job ${jobId} has this request id, and was asked for differently: ${difference}. Use a new request id for a new job.`,
      );
    } finally {
      hold.release();
      this.reservedOutputs.delete(jobId);
    }
  }

  /** The name of the job's Pod template, which must exist. It is empty for a job that runs on the shared workers. */
  private async podTemplateFor({ podTemplate }: JobSpec): Promise<string> {
    const { pods } = this.context;
    const name = podTemplate || pods?.settings.defaultTemplate;
    if (!name) return "";
    if (!pods) throw new LockstepError("invalid", "--pod-template needs a resource-manager with --pod-namespace.");
    await pods.template(name);
    return name;
  }

  /** Refuses an output folder that overlaps that of another job which has not ended. */
  private reserveOutput(jobs: JobRegistry, jobId: string, output: string): void {
    if (output === "") return;
    const active = Array.from(jobs.active, ([id, job]) => [id, job.submission.spec.output] as const);
    for (const [other, folder] of [...active, ...this.reservedOutputs]) {
      if (other === jobId || folder === "" || !(containsPath(folder, output) || containsPath(output, folder))) continue;
      throw new LockstepError(
        "conflict",
        `Job ${other} is writing to ${folder}. Wait for it, or choose another --output.`,
      );
    }
    this.reservedOutputs.set(jobId, output);
  }
}
