// How an error in a job's own code is described to its author: where it happened, its causes, and the frames that lie
// in the author's files.
import { inspect } from "node:util";
import { LockstepError, RetryableError } from "../../base/errors.js";
import { shortened } from "../../base/wording.js";
import type { Failure } from "../../proto/generated/index.js";
import { isInSuperstep, type CallSite } from "./host.js";

/** How much of an error is shown: characters of its message, and frames of its stack. */
interface DetailLimit {
  readonly length: number;
  readonly frames: number;
}

const errorDetail: DetailLimit = { length: 2_000, frames: 8 };
const causeDetail: DetailLimit = { length: 400, frames: 2 };
/** Lockstep's own messages may quote a whole description. */
const ownErrorDetail: DetailLimit = { length: 8_000, frames: 8 };
const maxCauses = 6;
const maxFrameLength = 300;
const maxCodeLength = 256;

let redactSecrets = (text: string): string => text;

/** Sets how this thread hides secrets. A secret is recognised by its whole text, so it must be hidden before a cut. */
export function setSecretRedactor(redact: (text: string) => string): void {
  redactSecrets = redact;
}

/** For a text that goes into the job's output, which no later step looks through. */
export const withoutSecrets = (text: string): string => redactSecrets(text);

/** Shortens a text to `maxLength` characters without leaving part of a secret in it. */
export function redactAndShorten(text: string, maxLength: number): string {
  return text.length <= maxLength ? text : shortened(redactSecrets(text), maxLength);
}

/** The folder of Lockstep's built code, spelled as stack traces spell it: a file URL escapes spaces, for one. */
const builtFolder = /file:\/\/\S*\/dist\/(?=[^/\s]+$)/m.exec(new Error().stack?.split("\n")[1] ?? "")?.[0];

const isOwnFrame = (frame: string): boolean =>
  (builtFolder !== undefined && frame.includes(builtFolder)) || /\bnode:|<anonymous>\)?$/.test(frame);

function userFrames({ stack, message }: Error, count: number): string[] {
  const text = typeof stack === "string" ? stack : "";
  // A message may quote another stack, whose frames are not this error's.
  const messageAt = typeof message === "string" ? text.indexOf(message) : -1;
  return text
    .slice(messageAt < 0 ? 0 : messageAt + message.length)
    .split("\n")
    .filter((line) => /^ +at /.test(line) && !isOwnFrame(line))
    .slice(0, count)
    .map((frame) => redactAndShorten(frame, maxFrameLength));
}

function describeOne(thrown: unknown, limit: DetailLimit): string {
  if (!(thrown instanceof Error)) {
    // `inspect` must not cut or wrap a string, which could split a secret.
    return redactAndShorten(inspect(thrown, { maxStringLength: Infinity, breakLength: Infinity }), limit.length);
  }
  const isOwn = thrown instanceof LockstepError;
  const message = typeof thrown.message === "string" ? thrown.message : inspect(thrown.message);
  const text = redactAndShorten(isOwn ? message : `${thrown.name}: ${message}`.trimEnd(), limit.length);
  const { code } = thrown as { code?: unknown };
  const hasCode = !isOwn && (typeof code === "string" || typeof code === "number");
  const suffix = hasCode ? ` (code ${redactAndShorten(String(code), maxCodeLength)})` : "";
  return [text + suffix, ...userFrames(thrown, limit.frames)].join("\n");
}

/** The errors behind an error, the nearest first and each once: its `cause`, and the members of an `AggregateError`. */
function causesOf(error: Error): unknown[] {
  const found = new Set<unknown>([error]);
  for (const each of found) {
    if (!(each instanceof Error)) continue;
    const members: unknown[] = each instanceof AggregateError && Array.isArray(each.errors) ? each.errors : [];
    for (const cause of [each.cause, ...members.slice(0, maxCauses)]) {
      if (cause !== undefined && found.size <= maxCauses) found.add(cause);
    }
  }
  return [...found].slice(1);
}

/** Describes what was thrown, with its code, its causes and the user's stack frames, in a text of bounded size. */
export function describeThrown(thrown: unknown): string {
  if (!(thrown instanceof Error)) return `it threw ${describeOne(thrown, errorDetail)}`;
  // The message of a LockstepError already says what its cause adds.
  if (thrown instanceof LockstepError) return describeOne(thrown, ownErrorDetail);
  const causes = causesOf(thrown).map((cause) => `Caused by ${describeOne(cause, causeDetail)}`);
  return [describeOne(thrown, errorDetail), ...causes].join("\n");
}

function describeSite(site: CallSite): string {
  const { fn, partition, superstep, interceptor } = site;
  const subject = interceptor ? `${fn} of the interceptor "${interceptor.name}"` : fn;
  const place = partition === undefined ? [] : [`partition ${partition}`];
  if (isInSuperstep(site)) place.push(`superstep ${superstep}`);
  return place.length === 0 ? `${subject} failed` : `${subject} failed in ${place.join(", ")}`;
}

/** A `Failure` on its way up the stack. Whatever ends an epoch in a container is thrown as this, and classed by `code`. */
export class FailureError extends Error implements Failure {
  constructor(
    readonly code: Failure["code"],
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/**
 * For an error that a job's own code threw. The message names the function, the partition and the superstep. A
 * `RetryableError` whose call could not be tried again in place, so that it has no `tries`, asks for a new epoch.
 */
export function callFailure(site: CallSite, thrown: unknown, tries?: number): FailureError {
  const asksForRetry = tries === undefined && thrown instanceof RetryableError;
  const after = tries !== undefined && tries > 1 ? ` after ${tries} tries` : "";
  const message = `${describeSite(site)}${after}: ${describeThrown(thrown)}`;
  return new FailureError(asksForRetry ? "FAILURE_CODE_RETRY_REQUESTED" : "FAILURE_CODE_JOB_ERROR", message, {
    cause: thrown,
  });
}

/** For an exception or a rejection that no call of a job's function was there to catch. */
export const uncaughtFailure = (thrown: unknown): FailureError =>
  new FailureError("FAILURE_CODE_JOB_ERROR", `The job's code threw outside any call: ${describeThrown(thrown)}`, {
    cause: thrown,
  });

/** Thrown to leave the work of an epoch or superstep that nobody waits for any more. */
export const abandoned = (): FailureError => new FailureError("FAILURE_CODE_STOPPED", "Its work was abandoned.");

/** What was thrown, as plain data that can go to another thread or process. */
export function failureOf(thrown: unknown): Failure {
  if (thrown instanceof FailureError) return { code: thrown.code, message: thrown.message };
  return { code: "FAILURE_CODE_JOB_ERROR", message: describeThrown(thrown) };
}

/** The error for an `action`, such as "ctx.write() was called", that came after `fn` had returned. */
export const lateUseError = (action: string, fn: string): LockstepError =>
  new LockstepError(
    "invalid",
    `${action} after ${fn} had returned. Await all that ${fn} starts: forEach(async ...), for one, does not wait.`,
  );
