// A leader's jobs, without its servers and its scheduler, over a storage that the test can share and disturb.
import { pino } from "pino";
import { onTestFinished } from "vitest";
import { LockstepError } from "../../../base/errors.js";
import { keys, outputOf } from "../../../cluster/storage-layout.js";
import { Metrics } from "../../../cluster/telemetry/metrics.js";
import { traceparent } from "../../../cluster/telemetry/spans.js";
import { systemWorld } from "../../../cluster/world.js";
import { formatListing, stagedFolder, successFile, writeListed } from "../../../io/output/listing.js";
import { openStorage } from "../../../io/storage/open-storage.js";
import { messageType } from "../../../proto/schema.js";
import { scratch } from "../../../test/support/scratch.js";
import { defaultTuning, systemMachine } from "../context.js";
import { JobRegistry } from "./registry.js";
import { Removal } from "./removal.js";
import { Retention } from "./retention.js";
import { Submitter } from "./submission.js";
import { JobTelemetry } from "./telemetry.js";
import { Uploads } from "./uploads.js";

export const retentionMs = 100_000;

/** A storage in memory, which has the methods that the jobs need. */
export function memoryStorage(files = new Map()) {
  const below = (prefix) => [...files.keys()].filter((key) => key === prefix || key.startsWith(`${prefix}/`));
  return {
    read: async (key) => files.get(key),
    has: async (key) => below(key).length > 0,
    size: async (key) => files.get(key)?.length,
    write: async (key, content) => void files.set(key, Buffer.from(content)),
    async create(key, content) {
      if (files.has(key)) return false;
      files.set(key, Buffer.from(content));
      return true;
    },
    async move(from, to) {
      const moved = below(from);
      for (const key of moved) {
        files.set(to + key.slice(from.length), files.get(key));
        files.delete(key);
      }
      return moved.length > 0;
    },
    async list(prefix) {
      const folder = prefix.replace(/\/$/, "");
      return [...new Set(below(folder).map((key) => key.slice(folder.length + 1).split("/")[0]))].sort();
    },
    remove: async (prefix) => below(prefix).forEach((key) => files.delete(key)),
  };
}

/** A store that holds nothing but the jobs' znodes, as a set of paths. */
const storeOf = (paths) => ({
  get: async () => undefined,
  children: async (parent) => [...paths].flatMap((path) => path.split(`${parent}/`).slice(1)),
  ensure: async (path) => paths.add(path).has(path),
  remove: async (path) => void paths.delete(path),
});

/**
 * A leader over `storage`. `beforeChange` is given the key of each change that it is about to make there, and may throw
 * or call `die`. A dead leader changes nothing more. With `storageLocation`, output folders are checked on disk.
 */
export function startLeader(
  storage,
  {
    leaseMs = 5_000,
    isExporting = false,
    hasBacklog = false,
    beforeChange = () => undefined,
    storageLocation = undefined,
    ...settings
  } = {},
) {
  const life = new AbortController();
  const die = () => life.abort();
  onTestFinished(die);
  const guarded = Object.create(storage);
  for (const method of ["create", "write", "move", "remove"]) {
    guarded[method] = async (key, ...rest) => {
      beforeChange(key, die);
      if (life.signal.aborted) throw new LockstepError("unavailable", "The leader has died.");
      return storage[method](key, ...rest);
    };
  }
  const schedulerEvents = [];
  const spans = [];
  const logLines = [];
  const znodePaths = new Set();
  const tracer = {
    isExporting,
    exports: () => isExporting,
    flush: async () => undefined,
    begin: () => traceparent("1".repeat(32), "1".repeat(16), false),
    emit: (span) => spans.push(span),
  };
  const context = {
    world: systemWorld,
    storage: guarded,
    storageLocation: storageLocation ?? "/storage",
    machine: storageLocation ? systemMachine : { ...systemMachine, resolveOutput: async (output) => output },
    znodes: storeOf(znodePaths),
    log: pino({}, { write: (line) => logLines.push(JSON.parse(line).msg) }),
    tracer,
    telemetry: new JobTelemetry(guarded, tracer, new Metrics()),
    leaseMs,
    retentionMs,
    tuning: defaultTuning,
    signal: life.signal,
    ...settings,
  };
  function handle(event) {
    schedulerEvents.push(event);
    if (event.kind === "job-accepted" && !hasBacklog) jobs.activate(event.jobId);
  }
  const jobs = new JobRegistry(context, {
    handle,
    whyInBacklog: () => (hasBacklog ? "It is in the backlog." : undefined),
  });
  const uploads = new Uploads(systemWorld, guarded);
  const submitter = new Submitter(context);
  const removal = new Removal(context, jobs, uploads);
  const submit = async (request, team = "") =>
    submitter.submit({ jobs, uploads, removal }, request, { team, traceparent: "" });
  const resume = async (request, team = "") =>
    submitter.resume({ jobs, uploads, removal }, request, { team, traceparent: "" });
  const retention = new Retention(context, jobs, uploads, removal);
  return {
    jobs,
    uploads,
    removal,
    retention,
    submit,
    resume,
    die,
    signal: life.signal,
    schedulerEvents,
    spans,
    logLines,
    znodePaths,
  };
}

export const bundle = "b".repeat(64);
export const failed = { state: "JOB_STATE_FAILED", error: "It threw." };
export const cancelled = { state: "JOB_STATE_CANCELLED", error: "" };

/** Storage in a real folder, which holds `bundle`. `lead` starts a leader whose jobs the test ends by hand. */
export async function onDisk() {
  const storageLocation = scratch({ "lockstep-storage": "" });
  const storage = openStorage(storageLocation);
  await storage.write(keys.upload(bundle), "code");

  function lead(options = {}) {
    const leader = startLeader(storage, { storageLocation, ...options });
    const type = messageType("SubmitJobRequest");
    const end = async (jobId, verdict) => leader.jobs.end(await leader.jobs.find(jobId), verdict);

    /** Submits a job, and returns its id. */
    async function add(spec = {}, requestId = "", team = "") {
      return (await leader.submit(type.deserialize(type.serialize({ spec: { bundle, ...spec }, requestId })), team))
        .jobId;
    }

    /** Stages a result and the `texts` of an output, by name, as the job's master would, and ends the job. */
    async function succeed(jobId, texts = undefined) {
      await storage.write(keys.stagedResult(jobId, "1"), "0");
      if (texts) {
        const output = outputOf(systemWorld, storage, (await leader.jobs.find(jobId)).submission);
        const staged = stagedFolder(jobId, "1");
        const files = [];
        for (const [name, text] of Object.entries(texts))
          files.push(await writeListed(output, staged, name, [Buffer.from(text)]));
        await output.write(`${staged}/${successFile}`, formatListing({ files }));
        await storage.write(keys.outputMark(jobId, "1"), "");
      }
      await end(jobId, { state: "JOB_STATE_SUCCEEDED", error: "", epochId: "1" });
    }
    return { ...leader, add, end, succeed };
  }
  return { storage, storageLocation, lead };
}
