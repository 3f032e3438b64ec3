import { setTimeout as delay } from "node:timers/promises";
import { messageOf, RetryableError } from "../errors.js";
import { limits } from "../limits.js";
import { CallContext, type CallExtras } from "./call-context.js";
import type { CallSite, Host } from "./host.js";
import { JobFailure } from "./job-failure.js";
import type { Report } from "./report.js";
import { Abandoned } from "./roles.js";
import { checkParamsUnchanged } from "./watch-params.js";

/** 0, then 100, 400 and 1,600 ms. */
const pauseMs = (failedTries: number): number => (failedTries === 1 ? 0 : 100 * 4 ** (failedTries - 2));

/**
 * Calls one of a job's functions, again after each `RetryableError`, and returns the value and report of the try that
 * succeeded. `inPlace` is false where a failed try may have changed arguments of which there is no copy.
 */
export async function call<Value>(
  host: Host,
  site: CallSite,
  extras: CallExtras & { inPlace?: boolean },
  attempt: (ctx: CallContext, isRepeat: boolean) => Value | Promise<Value>,
): Promise<{ value: Value; report: Report | undefined }> {
  for (let tries = 1; ; tries++) {
    const ctx = new CallContext(host, site, extras);
    let value: Value;
    try {
      if (tries === 1) host.beforeCall?.(site);
      checkParamsUnchanged(host.params);
      value = await attempt(ctx, tries > 1);
      checkParamsUnchanged(host.params);
    } catch (thrown) {
      if (thrown instanceof JobFailure || thrown instanceof Abandoned) throw thrown;
      if (extras.inPlace === false) throw new JobFailure(site, thrown);
      if (!(thrown instanceof RetryableError) || tries === limits.callAttempts)
        throw new JobFailure(site, thrown, tries);
      host.log("info", `Trying ${site.fn} again: ${messageOf(thrown)}`, site);
      if (pauseMs(tries) > 0) await delay(pauseMs(tries));
      continue;
    }
    host.afterCall?.(site);
    return { value, report: await CallContext.close(ctx) };
  }
}
