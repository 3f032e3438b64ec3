// What each kind of job offers an interceptor, and the checks by which one is added to a job or refused.
import { LockstepError, messageOf } from "../../base/errors.js";
import { checkParams, type ParamTexts } from "../runtime/params.js";
import type { AddedInterceptor, Interceptor } from "./definition.js";

export interface InterceptorSupport {
  /**
   * What follows `ctx.stop`.
   *
   * - "cut-off": the next superstep is the last, whether or not the job returns a result in it.
   * - "by-job": `isLast` stays true, and the job takes as many supersteps as it needs to hand over what it has.
   * - "never": the job has nothing to hand over before its end.
   */
  readonly earlyEnd: "cut-off" | "by-job" | "never";
  /** "value" is the `model` of an iterative job. A function makes a model file of a position, if it has a model yet. */
  readonly model?: "value" | ((position: never) => string | undefined);
}

interface SupportedJob {
  readonly kind: keyof typeof supportByKind;
  readonly interceptorSupport?: InterceptorSupport;
}

const supportByKind = {
  iterative: { earlyEnd: "cut-off", model: "value" },
  peers: { earlyEnd: "cut-off" },
  map: { earlyEnd: "by-job" },
} satisfies Record<string, InterceptorSupport>;

export const supportOf = (job: SupportedJob): InterceptorSupport => job.interceptorSupport ?? supportByKind[job.kind];

/** For the engine's own jobs, whose support differs from that of the kind which they are built on. */
export const withSupport = <Job extends object>(job: Job, interceptorSupport: InterceptorSupport): Job => ({
  ...job,
  interceptorSupport,
});

/** For the engine's own jobs: true if `isLast` of this `ctx` or `peer` is so because an interceptor has asked. */
export const isEndingEarly = (ctx: object): boolean => Reflect.get(ctx, "isEndingEarly") === true;

/** For a job that ends "by-job": true if it is ending early, and `--max-supersteps` leaves it a further superstep. */
export const mayWindDown = (ctx: object): boolean => isEndingEarly(ctx) && Reflect.get(ctx, "isAtLimit") === false;

/** An interceptor as it was submitted. */
export interface GivenInterceptor {
  readonly definition: Interceptor;
  readonly paramsJson: string;
  readonly paramTexts?: ParamTexts;
}

/** Why a job cannot take an interceptor, or undefined if it can. */
function refusalOf({ needs = [], partition }: Interceptor, job: SupportedJob, quorum: number): string | undefined {
  const { earlyEnd, model } = supportOf(job);
  if (needs.includes("model") && !model) {
    return "needs a model, and this job has none. The built-ins that train have one, and so do iterative jobs of your own";
  }
  if (needs.includes("stop") && earlyEnd === "never") {
    return "needs to end the job early, and this job has no result before its end. To fail it at a deadline, pass --timeout";
  }
  if (job.kind === "map" && Object.values(partition ?? {}).some(Boolean)) {
    return "has hooks on partitions, and a map job deals its rows to any thread. It takes hooks on the master";
  }
  if (quorum > 0 && partition?.afterJob) {
    return "has afterJob on partitions, and with --quorum a job does not wait for all of them";
  }
  return undefined;
}

const paramWording = { flag: "--interceptor-param", owner: "It" };

/** Checks each interceptor against the job, and its parameters against its schema. Undefined if there are none. */
export async function addInterceptors(
  job: SupportedJob,
  given: readonly GivenInterceptor[],
  quorum = 0,
): Promise<AddedInterceptor[] | undefined> {
  const added: AddedInterceptor[] = [];
  for (const { definition, paramsJson, paramTexts } of given) {
    const subject = `The interceptor "${definition.name}"`;
    const refusal = refusalOf(definition, job, quorum);
    if (refusal) throw new LockstepError("invalid", `${subject} ${refusal}.`);
    const params = await checkParams(definition.params, paramsJson, paramTexts, paramWording).catch(
      (cause: unknown) => {
        throw new LockstepError("invalid", `${subject} cannot take its parameters. ${messageOf(cause)}`, { cause });
      },
    );
    added.push({ definition, params });
  }
  return added.length > 0 ? added : undefined;
}
