// The public definition of an interceptor: hooks that are added to a job of any kind without changing it.
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { LockstepError } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import { isPlainObject } from "../values/plain-data.js";
import { checkKeys, checkSchema } from "../runtime/check-keys.js";
import type { Context, PartitionContext } from "../runtime/context.js";

/** Which interceptor has ended a job early, and why. */
export interface EarlyEnd {
  readonly interceptor: string;
  readonly reason: string;
}

/** The context of a hook on the master. Its `params` are the interceptor's own. */
export interface MasterHookContext<
  Params = Record<string, unknown>,
  State = Record<string, unknown>,
> extends Context<Params> {
  /** The interceptor's own values, which start empty. A change is committed with its superstep. */
  readonly state: Partial<State>;
  /** The time since the job began to load, recoveries included. */
  readonly elapsedMs: number;
  /** The job's counters so far. */
  readonly counters: Readonly<Record<string, number>>;
  /** The latest value of each of the job's metrics. */
  readonly metrics: Readonly<Record<string, number>>;
  /** A copy of the model. Undefined for a job that has none, before there is one, and once the job has its result. */
  model(): unknown;
  /** The same as JSON. For a built-in model, this is a model file. */
  modelJson(): string | undefined;
}

/** The context of a hook on the master while the job still runs. */
export interface RunningHookContext<
  Params = Record<string, unknown>,
  State = Record<string, unknown>,
> extends MasterHookContext<Params, State> {
  /** Makes the next superstep that starts the last. The job then succeeds with what it has. The first call wins. */
  stop(reason: string): void;
}

/** The context of `afterJob` on the master. */
export interface EndedHookContext<
  Params = Record<string, unknown>,
  State = Record<string, unknown>,
> extends MasterHookContext<Params, State> {
  /** A copy of the job's result, parsed from its JSON. */
  readonly result: unknown;
  readonly endedEarly: EarlyEnd | undefined;
}

/** What a hook returns is awaited, and otherwise ignored. */
export interface Hooks<RunningContext, EndedContext = RunningContext> {
  beforeJob?: (ctx: RunningContext) => unknown;
  beforeSuperstep?: (ctx: RunningContext) => unknown;
  afterSuperstep?: (ctx: RunningContext) => unknown;
  /** It runs only for a job that succeeds. */
  afterJob?: (ctx: EndedContext) => unknown;
}

export interface InterceptorDefinition<Params, State> {
  /** Errors and the job's status name the interceptor by it. */
  name: string;
  /** A Standard Schema, such as zod's, that checks the interceptor's own parameters before the job starts. */
  params?: StandardSchemaV1<unknown, Params>;
  /** A job that has no model, or cannot end early, is refused at submission if that is named here. @default [] */
  needs?: readonly ("model" | "stop")[];
  master?: Hooks<RunningHookContext<Params, State>, EndedHookContext<Params, State>>;
  /** They run for each partition. `ctx.cache` is the interceptor's own. */
  partition?: Hooks<PartitionContext<Params>>;
}

export interface Interceptor<Params = unknown, State = unknown> extends InterceptorDefinition<Params, State> {
  readonly kind: "interceptor";
}

/** An interceptor of a job, with its parameters as its schema returned them. */
export interface AddedInterceptor {
  readonly definition: Interceptor;
  readonly params: unknown;
}

export type HookName = keyof Hooks<never>;

const hookNames: readonly HookName[] = ["beforeJob", "beforeSuperstep", "afterSuperstep", "afterJob"];

function refuse(need: string): never {
  throw new LockstepError("invalid", `interceptor() needs ${need}.`);
}

/** Returns how many hooks there are. */
function checkHooks(side: string, hooks: unknown): number {
  if (hooks === undefined) return 0;
  if (!isPlainObject(hooks)) refuse(`"${side}" to be an object of hooks`);
  checkKeys(`interceptor()'s "${side}"`, hooks, hookNames);
  const given = hookNames.filter((name) => hooks[name] !== undefined);
  for (const name of given) if (typeof hooks[name] !== "function") refuse(`"${side}.${name}" to be a function`);
  return given.length;
}

function checkInterceptor(given: Record<string, unknown>): void {
  const { name, params, needs = [], master, partition } = given;
  checkKeys("interceptor()", given, ["name", "params", "needs", "master", "partition"]);
  if (typeof name !== "string" || name === "" || name.length > limits.nameLength) {
    refuse(`a "name" of 1 to ${limits.nameLength} characters`);
  }
  checkSchema("interceptor", "params", params);
  if (!Array.isArray(needs) || needs.some((need) => need !== "model" && need !== "stop")) {
    refuse('"needs" to be a list of "model" and "stop"');
  }
  if (checkHooks("master", master) + checkHooks("partition", partition) === 0) {
    refuse('a hook under "master" or "partition"');
  }
}

/** Declares hooks that run before and after a job and each of its supersteps. */
export function interceptor<Params = Record<string, unknown>, State = Record<string, unknown>>(
  definition: InterceptorDefinition<Params, State>,
): Interceptor<Params, State> {
  checkInterceptor({ ...definition });
  return { ...definition, kind: "interceptor" };
}
