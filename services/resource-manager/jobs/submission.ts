// Turns a request to submit or resume a job into a stored submission. A job's id is a hash of its caller's team and request id,
// and its submission is stored by create-if-absent, so a request that is repeated, to any leader, makes one job.
import { createHash } from "node:crypto";
import { LockstepError } from "../../../base/errors.js";
import { limits } from "../../../base/limits.js";
import { counted } from "../../../base/wording.js";
import { resumableFields } from "../../../client/job-options.js";
import { stateName } from "../../../client/status.js";
import { defaultLocale, defaultTimeZone } from "../../../cluster/job-environment.js";
import { entriesOf, readSubmission, records, toNamed, type Submission } from "../../../cluster/records.js";
import { isKept, keys } from "../../../cluster/storage-layout.js";
import { dependenciesOf, sourcesOf } from "../../../cluster/submission.js";
import { jobLogger } from "../../../cluster/telemetry/logging.js";
import type { Traceparent } from "../../../cluster/telemetry/spans.js";
import { callerName } from "../../../cluster/tokens.js";
import { containsPath } from "../../../io/output/overlap.js";
import type { Job, JobSpec, ResumeJobRequest, SubmitJobRequest } from "../../../proto/generated/index.js";
import type { ReplicaContext } from "../context.js";
import type { Term } from "../leadership.js";
import { Permissions } from "../teams/permissions.js";
import { maySee } from "../teams/teams.js";
import { ActiveJob, hasEnded, hasSucceeded, statusOf } from "./active-job.js";
import { admit, admitResumed, admitWaiting, type Admitted } from "./admission.js";
import { checkSpec } from "./check-spec.js";
import type { Owner } from "./pinning.js";
import { neededJobsOf, type JobRegistry } from "./registry.js";
import type { Hold } from "./removal.js";
import { differenceFrom, hashRequest } from "./repeated-request.js";
import { uploadsOf } from "./uploads.js";

const sha256 = (text: string): string => createHash("sha256").update(text).digest("hex");

/** The part of a submission that depends on what was asked for. */
type Prepared = Admitted & Pick<Submission, "team" | "resumes" | "isWaiting" | "linkedTraceparents">;

/** Who asks. */
export interface Requester {
  /** Empty for the operator. */
  readonly team: string;
  readonly traceparent: Traceparent;
}

/** A submission on its way to storage. */
interface Coming {
  readonly jobId: string;
  /** Set once the job counts against the limits, as one of this team's. */
  team?: string;
  /** Its output folder, once that is known to be free. */
  output: string;
}

/** Each team has request ids of its own, so that none can meet another's job by one. */
const jobIdOf = (team: string, requestId: string): string =>
  `job-${sha256(team === "" ? requestId : `${team}\0${requestId}`).slice(0, 16)}`;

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
  private readonly coming = new Set<Coming>();

  constructor(private readonly context: ReplicaContext) {}

  submit(term: Term, request: SubmitJobRequest, caller: Requester): Promise<Job> {
    const checked = checkSpec(request.spec);
    const spec = { ...checked, timeZone: checked.timeZone || defaultTimeZone, locale: checked.locale || defaultLocale };
    const { team } = caller;
    const prepare = async (coming: Coming, hold: Hold): Promise<Prepared> => {
      this.takePlace(term.jobs, coming, team);
      await hold.add([], uploadsOf({ team, spec }));
      await term.uploads.claim(spec, team);
      const dependencies = await this.findDependencies(term.jobs, spec, team, hold);
      const podTemplate = await this.podTemplateFor(spec, team);
      const owner = { jobId: coming.jobId, team };
      return { ...(await this.admitAfter(dependencies, owner, { ...spec, podTemplate })), resumes: [] };
    };
    return this.accept(term, request, caller, prepare, (stored) =>
      differenceFrom(stored, spec, request.requestId, this.context.storageLocation),
    );
  }

  /** The new job belongs to the old one's team, also if the operator asks for it. */
  resume(term: Term, request: ResumeJobRequest, caller: Requester): Promise<Job> {
    const { jobs } = term;
    return this.accept(term, request, caller, async (coming, hold) => {
      const { status, submission: old } = await this.findHeld(jobs, request.jobId, caller.team, hold);
      const { state } = status;
      if (state !== "JOB_STATE_FAILED" && state !== "JOB_STATE_CANCELLED") {
        throw new LockstepError(
          "conflict",
          `Only a failed or cancelled job can be resumed, and ${request.jobId} is ${stateName(state)}.`,
        );
      }
      if (old.spec.commands) {
        throw new LockstepError("conflict", "A job of command groups has no commit to resume from. Submit it again.");
      }
      const { team } = old;
      const owner = { jobId: coming.jobId, team };
      this.takePlace(jobs, coming, team);
      await hold.add(neededJobsOf(old));
      // If the output folder was away at the job's end, it may still hold part of the job's output.
      await jobs.cleanUp(request.jobId);
      const spec = resumedSpec(old.spec, request);
      const resumes = [old.jobId, ...old.resumes];
      if (!old.isWaiting) {
        const admitted = await admitResumed(this.context, owner, spec, old);
        return { ...admitted, team, resumes, isWaiting: false, linkedTraceparents: old.linkedTraceparents };
      }
      // A job that never got past its wait has no commit and no files, so it waits again.
      const dependencies = await this.findDependencies(jobs, spec, team, hold);
      checkMayYetSucceed(old.jobId, dependencies);
      return { ...(await this.admitAfter(dependencies, owner, spec)), resumes };
    });
  }

  /** Finds a job, and keeps it from being removed. Rejects as "not-found" unless `viewer` may see it. */
  private async findHeld(jobs: JobRegistry, jobId: string, viewer: string, hold: Hold): Promise<Dependency> {
    // A hold on another team's job would show in that team's refused deletion.
    if (viewer !== "") await jobs.findFor(viewer, jobId);
    await hold.add([jobId]);
    const found = await jobs.findFor(viewer, jobId);
    const submission =
      found instanceof ActiveJob ? found.submission : await readSubmission(this.context.storage, jobId);
    return { status: statusOf(found), submission };
  }

  /** The first job that is missing is the one that the error names, however fast each is found. */
  private async findDependencies(jobs: JobRegistry, spec: JobSpec, team: string, hold: Hold): Promise<Dependency[]> {
    const finding = dependenciesOf(spec).map((jobId) => this.findHeld(jobs, jobId, team, hold));
    await Promise.allSettled(finding);
    return Promise.all(finding);
  }

  /** A job is accepted also if one that it names has failed, so that the outcome does not depend on which came first. */
  private async admitAfter(
    dependencies: readonly Dependency[],
    owner: Owner,
    spec: JobSpec,
  ): Promise<Omit<Prepared, "resumes">> {
    const isWaiting = !dependencies.every(({ status }) => hasSucceeded(status));
    const others = dependencies.map(({ submission }) => submission);
    const sources = sourcesOf(spec);
    const folders = others.flatMap((other) =>
      sources.includes(other.jobId) && !isKept(other.spec) ? other.spec.output : [],
    );
    const admitted = await (isWaiting
      ? admitWaiting(this.context, owner, spec, folders)
      : admit(this.context, owner, spec));
    return {
      ...admitted,
      team: owner.team,
      isWaiting,
      linkedTraceparents: others.map(({ traceparent }) => traceparent),
    };
  }

  /**
   * Stores the job that `prepare` admits, unless the request id has a job already. That job is returned if the request
   * has the same hash and `findDifference` finds nothing, and any other request is refused.
   */
  private async accept(
    { jobs, removal }: Term,
    request: { requestId: string },
    { team, traceparent: callerTraceparent }: Requester,
    prepare: (coming: Coming, hold: Hold) => Promise<Prepared>,
    findDifference?: (stored: Submission) => Promise<string | undefined>,
  ): Promise<Job> {
    const { world, storage, tracer, log } = this.context;
    const startMs = world.clock.preciseUnixMs();
    if (request.requestId.length > limits.nameLength) {
      throw new LockstepError("too-large", `A request id may have at most ${limits.nameLength} characters.`);
    }
    const jobId = jobIdOf(team, request.requestId || world.random.hex(16));
    const requestSha256 = hashRequest(request);
    const hold = removal.hold(jobId, team);
    const coming: Coming = { jobId, output: "" };
    this.coming.add(coming);
    try {
      if (!(await storage.has(keys.submission(jobId)))) {
        await removal.finish(jobId);
        const admitted = await prepare(coming, hold);
        this.reserveOutput(jobs, coming, admitted.spec.output, team);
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
          const { name, priority } = admitted.spec;
          jobLogger(log, submission).info({ name, priority, by: callerName(team) }, "Accepted the job.");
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
      this.coming.delete(coming);
    }
  }

  /** Counts a job against the cluster's limit and its team's, together with the others that are on their way. */
  private takePlace(jobs: JobRegistry, coming: Coming, team: string): void {
    const others = [...this.coming].filter((other) => other.jobId !== coming.jobId && !jobs.active.has(other.jobId));
    const countOf = (test: (other: Coming) => boolean): number =>
      new Set(others.filter(test).map(({ jobId }) => jobId)).size;
    const { maxJobs = Infinity } = this.context.teams?.().byName.get(team) ?? {};
    if (jobs.index.byTeam.get(team).size + countOf((other) => other.team === team) >= maxJobs) {
      throw new LockstepError(
        "too-large",
        `Team ${team} may have at most ${counted(maxJobs, "unfinished job")}, and this would be one too many.`,
      );
    }
    if (jobs.active.size + countOf((other) => other.team !== undefined) >= limits.activeJobs) {
      throw new LockstepError("too-large", `The cluster has ${limits.activeJobs} unfinished jobs, which is its limit.`);
    }
    coming.team = team;
  }

  /**
   * The name of the job's Pod template, which must exist. It is empty for a job that runs on the shared workers. A team
   * that may not use the cluster's default gets the first of its own.
   */
  private async podTemplateFor({ podTemplate }: JobSpec, team: string): Promise<string> {
    const { pods } = this.context;
    const permissions = new Permissions(this.context, team);
    const mayUse = (name: string): boolean => permissions.mayUse("podTemplates", name);
    const usual = pods?.settings.defaultTemplate;
    const name = podTemplate || (usual && !mayUse(usual) ? (permissions.settings?.podTemplates?.[0] ?? usual) : usual);
    if (!name) return "";
    permissions.checkPodTemplate(name);
    if (!pods) throw new LockstepError("invalid", "--pod-template needs a resource-manager with --pod-namespace.");
    await pods.template(name, 0, mayUse);
    return name;
  }

  /** Refuses an output folder that overlaps that of another job which has not ended. */
  private reserveOutput(jobs: JobRegistry, coming: Coming, output: string, viewer: string): void {
    if (output === "") return;
    const overlaps = (other: Coming): boolean =>
      other.output !== "" && (containsPath(other.output, output) || containsPath(output, other.output));
    const active = Array.from(jobs.index.writingTo(output), ({ jobId, team, submission }) => ({
      jobId,
      team,
      output: submission.spec.output,
    }));
    const other = [...active, ...[...this.coming].filter(overlaps)].find(({ jobId }) => jobId !== coming.jobId);
    if (other) {
      const conflict = maySee(viewer, other.team)
        ? `Job ${other.jobId} is writing to ${other.output}`
        : `${output} is in use`;
      throw new LockstepError("conflict", `${conflict}. Wait for it, or choose another --output.`);
    }
    coming.output = output;
  }
}
