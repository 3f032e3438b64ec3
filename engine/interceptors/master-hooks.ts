// Runs the master's hooks, on a thread that has the interceptors' code. They take and give plain data, since the master
// of a map job is on another thread.
//
// Two facts must outlast a recovery even where no commit follows them, as in a peers job between checkpoints: when the
// job began, and a decision to stop. Each is a file of its own in storage.
import { systemClock } from "../../base/clock.js";
import { LockstepError } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import { formatSize } from "../../base/quantities.js";
import { call, CallContext } from "../runtime/call.js";
import type { Host } from "../runtime/host.js";
import { redactAndShorten } from "../runtime/job-failure.js";
import { prepareOnce, readPrepared } from "../runtime/prepared.js";
import type { Report, Tally } from "../runtime/report.js";
import { decodeValue } from "../values/decode.js";
import { encodeExactly } from "../values/encode.js";
import type { EarlyEnd, EndedHookContext, HookName, RunningHookContext } from "./definition.js";
import { dueHooks } from "./hooks.js";

/** A decision to end the job early. It is a stored format. */
export interface Stop extends EarlyEnd {
  /** The superstep from which `isLast` is true. */
  readonly superstep: number;
}

export interface HookRequest {
  readonly fn: HookName;
  readonly superstep: number;
  readonly tally: Tally;
  /** Unix time. */
  readonly startedAtMs: number;
  /** The decision that stands, if there is one. */
  readonly stop: Stop | undefined;
  readonly canStop: boolean;
  /** For `afterJob`. */
  readonly resultJson?: string;
}

export interface HookOutcome {
  readonly reports: Report[];
  readonly states: Uint8Array[];
  readonly stop: Stop | undefined;
}

/** The job's model at the time of a hook. Each call gives a copy. */
export type ModelView = Pick<RunningHookContext, "model" | "modelJson">;

export const noModel: ModelView = { model: () => undefined, modelJson: () => undefined };

export interface MasterHooks {
  /** What earlier epochs have stored. */
  recall(): Promise<Pick<HookRequest, "startedAtMs" | "stop">>;
  run(request: HookRequest, view?: ModelView): Promise<HookOutcome>;
}

const startFile = "interceptors/start";
const stopFile = "interceptors/stop";

/** The Unix time at which the job began to load. The first call in a job stores it. */
export const startOfJob = ({ prepared, input, clock = systemClock }: Host): Promise<number> =>
  prepareOnce(prepared, startFile, input, () => Promise.resolve(clock.unixMs()));

const emptyState = encodeExactly({}, "state");

function encodeState(state: unknown): Uint8Array {
  const encoded = encodeExactly(state, "ctx.state");
  if (encoded.length <= limits.interceptorStateBytes) return encoded;
  throw new LockstepError("too-large", `ctx.state may hold at most ${formatSize(limits.interceptorStateBytes)}.`);
}

/** What one try of a hook has done beside its report. */
interface Effects {
  state?: unknown;
  stopReason?: string;
}

/** Adds the master's members to a hook's `ctx`. What costs anything is made only when it is read. */
function masterContext(
  ctx: CallContext,
  request: HookRequest,
  { view, state, elapsedMs }: { view: ModelView; state: Uint8Array; elapsedMs: number },
  effects: Effects,
): RunningHookContext<unknown, unknown> & EndedHookContext<unknown, unknown> {
  const { fn, tally, resultJson } = request;
  const members = {
    elapsedMs,
    endedEarly: tally.endedEarly && { ...tally.endedEarly },
    get state() {
      CallContext.checkOpen(ctx, "ctx.state was used");
      effects.state ??= decodeValue(state);
      return effects.state as object;
    },
    set state(_replacement) {
      const advice = "Set its properties, as in ctx.state.best = 1, or use Object.assign(ctx.state, { ... }).";
      throw new LockstepError("invalid", `ctx.state cannot be replaced. ${advice}`);
    },
    get counters() {
      return Object.fromEntries(tally.counters);
    },
    get metrics() {
      return Object.fromEntries(tally.metrics);
    },
    get result(): unknown {
      return resultJson === undefined ? undefined : (JSON.parse(resultJson) as unknown);
    },
    model() {
      CallContext.checkOpen(ctx, "ctx.model() was called");
      return view.model();
    },
    modelJson() {
      CallContext.checkOpen(ctx, "ctx.modelJson() was called");
      return view.modelJson();
    },
    stop(reason: unknown) {
      CallContext.checkOpen(ctx, "ctx.stop() was called");
      if (fn === "afterJob") throw new LockstepError("invalid", "ctx.stop() cannot end a job that is over.");
      if (typeof reason !== "string" || reason === "") throw new LockstepError("invalid", "ctx.stop() needs a reason.");
      effects.stopReason ??= redactAndShorten(reason, limits.warningLength);
    },
  };
  return Object.defineProperties(ctx, Object.getOwnPropertyDescriptors(members)) as CallContext & typeof members;
}

async function runHooks(jobHost: Host, request: HookRequest, view: ModelView): Promise<HookOutcome> {
  const { fn, superstep, tally, startedAtMs, canStop } = request;
  const { prepared, input, clock = systemClock } = jobHost;
  const ending = { from: request.stop?.superstep ?? Infinity };
  const states = jobHost.interceptors!.map((_, index) => tally.interceptorStates?.[index] ?? emptyState);
  const reports: Report[] = [];
  let { stop } = request;

  for (const { index, definition, host, site } of dueHooks({ ...jobHost, ending }, fn, superstep)) {
    const { value: reason, report } = await call(host, site, {}, async (ctx) => {
      const effects: Effects = {};
      const elapsedMs = Math.max(0, clock.unixMs() - startedAtMs);
      await definition.master![fn]!(masterContext(ctx, request, { view, state: states[index]!, elapsedMs }, effects));
      if (effects.state) states[index] = encodeState(effects.state);
      if (canStop || effects.stopReason === undefined) return effects.stopReason;
      ctx.log.warn(`The interceptor "${definition.name}" cannot end this job early: it has no result before its end.`);
      return undefined;
    });
    if (report) reports.push(report);
    if (stop || reason === undefined) continue;
    const decided = { interceptor: definition.name, reason, superstep: superstep + Number(fn === "afterSuperstep") };
    stop = await prepareOnce(prepared, stopFile, input, () => Promise.resolve(decided));
    ending.from = stop.superstep;
  }
  return { reports, states, stop };
}

export const masterHooksOn = (host: Host): MasterHooks => ({
  recall: async () => ({
    startedAtMs: await startOfJob(host),
    stop: (await readPrepared<Stop>(host.prepared, stopFile))?.value,
  }),
  run: (request, view = noModel) => runHooks(host, request, view),
});
