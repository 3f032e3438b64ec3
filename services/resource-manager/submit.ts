import { createHash } from "node:crypto";
import type { Job, JobSpec, ResumeJobRequest } from "../../proto/generated/index.js";
import { resumableFields } from "../../sdk/client/job-options.js";
import { stateName } from "../../sdk/client/job-status.js";
import { LockstepError } from "../../sdk/errors.js";
import { limits } from "../../sdk/limits.js";
import { holds } from "../../sdk/output/folder.js";
import { defaultLocale, defaultTimeZone } from "../../sdk/regional-settings.js";
import type { Storage } from "../../sdk/storage/storage.js";
import { entriesOf, toNamed } from "../common/named.js";
import { keys } from "../common/paths.js";
import { readSubmission, records, type Submission } from "../common/records.js";
import type { Tracer } from "../common/tracer.js";
import type { Traceparent } from "../common/traceparent.js";
import { ActiveJob } from "./active-job.js";
import { admit, admitResumed, type AdmissionContext, type Admitted } from "./admission.js";
import { checkSpec } from "./check-spec.js";
import type { JobRegistry } from "./job-registry.js";
import type { PodProvider } from "./pods/pod-provider.js";
import type { Term } from "./leadership.js";
import { differenceFrom, hashRequest } from "./repeated-request.js";

type Intake = Pick<Term, "jobs" | "uploads">;

const sha256 = (text: string): string => createHash("sha256").update(text).digest("hex");

export const statusOf = (found: Awaited<ReturnType<JobRegistry["find"]>>): Job =>
  found instanceof ActiveJob ? found.status() : found.job;

/** Turns requests into stored submissions. */
export class Submitter {
  private readonly storage: Storage;
  /** The output folders of submissions on their way to storage, by job. */
  private readonly reserved = new Map<string, string>();

  constructor(
    private readonly context: AdmissionContext,
    private readonly tracer: Tracer,
    private readonly pods: PodProvider | undefined,
  ) {
    this.storage = context.storage;
  }

  submit(term: Intake, request: { spec: JobSpec | null; requestId: string }, caller: Traceparent): Promise<Job> {
    const checked = checkSpec(request.spec);
    const spec = { ...checked, timeZone: checked.timeZone || defaultTimeZone, locale: checked.locale || defaultLocale };
    const prepare = async (jobId: string): Promise<Admitted> => {
      await term.uploads.claim(spec);
      return admit({ ...spec, podTemplate: await this.podTemplateFor(spec) }, jobId, this.context);
    };
    return this.accept(term.jobs, request, caller, prepare, (stored) =>
      differenceFrom(stored, spec, request.requestId, this.context.storageLocation),
    );
  }

  resume({ jobs }: Intake, request: ResumeJobRequest, caller: Traceparent): Promise<Job> {
    return this.accept(jobs, request, caller, async (jobId) => {
      const { state } = statusOf(await jobs.find(request.jobId));
      if (state !== "JOB_STATE_FAILED" && state !== "JOB_STATE_CANCELLED") {
        const now = stateName(state);
        throw new LockstepError(
          "conflict",
          `Only a failed or cancelled job can be resumed, and ${request.jobId} is ${now}.`,
        );
      }
      const old = await readSubmission(this.storage, request.jobId);
      if (old.spec.commands)
        throw new LockstepError("conflict", "A job of command groups has no commit to resume from. Submit it again.");
      const output = old.spec.keepOutput ? "" : old.spec.output;
      const spec = { ...old.spec, output, env: toNamed(new Map(entriesOf([...old.spec.env, ...request.env]))) };
      for (const field of resumableFields) spec[field] = request[field] ?? spec[field];
      if (spec.containers > 0) spec.minContainers = Math.min(spec.minContainers, spec.containers);
      return {
        ...(await admitResumed(checkSpec(spec), old, jobId, this.context)),
        resumes: [old.jobId, ...old.resumes],
      };
    });
  }

  private async accept(
    jobs: JobRegistry,
    request: { requestId: string },
    callerTraceparent: Traceparent,
    prepare: (jobId: string) => Promise<Admitted & { resumes?: string[] }>,
    findDifference?: (stored: Submission) => Promise<string | undefined>,
  ): Promise<Job> {
    const { storage, tracer } = this;
    const { clock, random } = this.context.world;
    const startMs = clock.preciseUnixMs();
    if (request.requestId.length > limits.nameLength) {
      throw new LockstepError("too-large", `A request id may have at most ${limits.nameLength} characters.`);
    }
    const jobId = `job-${sha256(request.requestId || random.hex(16)).slice(0, 16)}`;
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
          dataPlaneKey: random.hex(32),
        };
        if (await storage.create(keys.submission(jobId), records.submission.encode(submission))) {
          const job = await jobs.find(jobId);
          if (job instanceof ActiveJob) job.log.info({ name: admitted.spec.name }, "Accepted the job.");
          tracer.emit({ name: "submit", parent: traceparent, startMs, endMs: clock.preciseUnixMs() });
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
      this.reserved.delete(jobId);
    }
  }

  private async podTemplateFor({ podTemplate }: JobSpec): Promise<string> {
    const name = podTemplate || this.pods?.settings.defaultTemplate;
    if (!name) return "";
    if (!this.pods) throw new LockstepError("invalid", "--pod-template needs a resource-manager with --pod-namespace.");
    await this.pods.template(name);
    return name;
  }

  private reserveOutput(jobs: JobRegistry, jobId: string, output: string): void {
    if (output === "") return;
    const active = Array.from(jobs.active, ([id, job]) => [id, job.submission.spec.output] as const);
    for (const [other, folder] of [...active, ...this.reserved]) {
      if (other === jobId || folder === "" || !(holds(folder, output) || holds(output, folder))) continue;
      throw new LockstepError(
        "conflict",
        `Job ${other} is writing to ${folder}. Wait for it, or choose another --output.`,
      );
    }
    this.reserved.set(jobId, output);
  }
}
