// Turns a request to submit or resume a job into a stored submission. A job's id is a hash of its request id, and its
// submission is stored by create-if-absent, so a request that is repeated, to any leader, makes one job.
import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { hasCode, LockstepError } from "../../../base/errors.js";
import { limits } from "../../../base/limits.js";
import { resumableFields } from "../../../client/job-options.js";
import { stateName } from "../../../client/status.js";
import { defaultLocale, defaultTimeZone } from "../../../cluster/job-environment.js";
import {
  entriesOf,
  pinnedFilesOf,
  readSubmission,
  records,
  toNamed,
  type Submission,
} from "../../../cluster/records.js";
import { keys } from "../../../cluster/storage-layout.js";
import { isSingleUse, parseUploadUrl, tablesOf } from "../../../cluster/submission.js";
import type { Traceparent } from "../../../cluster/telemetry/spans.js";
import { checkUnchanged, pinInputs } from "../../../io/input/files/pin.js";
import { containsPath } from "../../../io/output/overlap.js";
import { joinLocation } from "../../../io/storage/location.js";
import type { Job, JobSpec, ResumeJobRequest, SubmitJobRequest } from "../../../proto/generated/index.js";
import type { ReplicaContext } from "../context.js";
import type { Term } from "../leadership.js";
import { ActiveJob, statusOf } from "./active-job.js";
import { admit, admitResumed, type Admitted } from "./admission.js";
import { checkSpec } from "./check-spec.js";
import type { JobRegistry } from "./registry.js";

const sha256 = (text: string): string => createHash("sha256").update(text).digest("hex");

export class Submitter {
  /** The output folders of submissions on their way to storage, by job. */
  private readonly reservedOutputs = new Map<string, string>();

  constructor(private readonly context: ReplicaContext) {}

  submit({ jobs, uploads }: Term, request: SubmitJobRequest, caller: Traceparent): Promise<Job> {
    const checked = checkSpec(request.spec);
    const spec = { ...checked, timeZone: checked.timeZone || defaultTimeZone, locale: checked.locale || defaultLocale };
    const prepare = async (jobId: string): Promise<Admitted> => {
      await uploads.claim(spec);
      return admit(this.context, jobId, { ...spec, podTemplate: await this.podTemplateFor(spec) });
    };
    return this.accept(jobs, request, caller, prepare, (stored) =>
      differenceFrom(stored, spec, request.requestId, this.context.storageLocation),
    );
  }

  resume(jobs: JobRegistry, request: ResumeJobRequest, caller: Traceparent): Promise<Job> {
    return this.accept(jobs, request, caller, async (jobId) => {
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
      // If the output folder was away at the job's end, it may still hold part of the job's output.
      await jobs.cleanUp(request.jobId);
      const output = old.spec.keepOutput ? "" : old.spec.output;
      const spec = { ...old.spec, output, env: toNamed(new Map(entriesOf([...old.spec.env, ...request.env]))) };
      for (const field of resumableFields) spec[field] = request[field] ?? spec[field];
      if (spec.containers > 0) spec.minContainers = Math.min(spec.minContainers, spec.containers);
      return admitResumed(this.context, jobId, checkSpec(spec), old);
    });
  }

  /**
   * Stores the job that `prepare` admits, unless the request id has a job already. That job is returned if the request
   * has the same hash and `findDifference` finds nothing, and any other request is refused.
   */
  private async accept(
    jobs: JobRegistry,
    request: { requestId: string },
    callerTraceparent: Traceparent,
    prepare: (jobId: string) => Promise<Admitted>,
    findDifference?: (stored: Submission) => Promise<string | undefined>,
  ): Promise<Job> {
    const { world, storage, tracer } = this.context;
    const startMs = world.clock.preciseUnixMs();
    if (request.requestId.length > limits.nameLength) {
      throw new LockstepError("too-large", `A request id may have at most ${limits.nameLength} characters.`);
    }
    const jobId = `job-${sha256(request.requestId || world.random.hex(16)).slice(0, 16)}`;
    const requestSha256 = hashRequest(request);
    try {
      if (!(await storage.has(keys.submission(jobId)))) {
        if (jobs.active.size >= limits.activeJobs) {
          throw new LockstepError(
            "too-large",
            `The cluster has ${limits.activeJobs} unfinished jobs, which is its limit.`,
          );
        }
        const admitted = await prepare(jobId);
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

/**
 * Stored submissions hold a hash of their request, so what is hashed must never change. These fields are newer than
 * version 0.1.0, and every client sets them. So they are left out of it, and compared with the stored spec instead.
 */
const unhashedFields = {
  paramTexts: "its parameters were typed otherwise",
  timeZone: "it has another time zone",
  locale: "it has another locale",
  localeCategories: "it has another locale",
} satisfies Partial<Record<keyof JobSpec, string>>;

/** The other fields that are newer than version 0.1.0. A request that leaves them empty has the hash that it had there. */
const hashedIfSet: readonly string[] = ["partitionBy", "tables"] satisfies (keyof JobSpec)[];

function isHashed(key: string, value: unknown): boolean {
  if (hashedIfSet.includes(key)) return (value as string | unknown[]).length > 0;
  // Uploads are told apart by their content, wherever the client had them.
  return key !== "givenPaths" && !Object.hasOwn(unhashedFields, key);
}

export function hashRequest(request: object): string {
  return sha256(JSON.stringify(request, (key, value: unknown) => (isHashed(key, value) ? value : undefined)));
}

/** How a request differs from a stored one that has the same hash, or undefined if it is a true repeat. */
export async function differenceFrom(
  stored: Submission,
  spec: JobSpec,
  requestId: string,
  storageLocation: string,
): Promise<string | undefined> {
  // A client that has missed the answer to its call must get its job, even if a file has changed since.
  if (isSingleUse(requestId)) return undefined;
  // Version 0.1.0 stored none of these fields.
  const fields = stored.spec.timeZone === "" ? [] : (Object.keys(unhashedFields) as (keyof typeof unhashedFields)[]);
  const changed = fields.find((field) => !isDeepStrictEqual(stored.spec[field], spec[field]));
  if (changed) return unhashedFields[changed];
  const [earlier, later] = [stored.spec.givenPaths, spec.givenPaths];
  if (earlier && later && earlier.output !== later.output) return "it has another --output";

  // An upload is named by its content, so the request's hash covers it.
  const uploads = joinLocation(storageLocation, keys.inputs(stored.jobId));
  // The file that is being checked, should the check fail.
  let subject = "";
  try {
    for (const file of pinnedFilesOf(stored).filter(({ path }) => !containsPath(uploads, path))) {
      subject = file.path;
      await checkUnchanged([file]);
    }
    const tables = tablesOf(spec);
    const dataSets = [
      { what: "its input", paths: spec.inputs, files: stored.inputs },
      ...stored.tables.map(({ name, files }) => ({ what: `its table ${name}`, paths: tables.get(name) ?? [], files })),
    ];
    for (const { what, paths, files } of dataSets) {
      subject = what;
      const known = new Set(files.map(({ path }) => path));
      const now = await pinInputs(paths.filter((path) => !parseUploadUrl(path)));
      const added = now.find(({ path }) => !known.has(path));
      if (added) return `${what} did not hold ${added.path}`;
    }
    return undefined;
  } catch (error) {
    if (!hasCode(error, "conflict", "invalid")) throw error;
    return `${subject} has changed since`;
  }
}
