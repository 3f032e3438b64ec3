import { LockstepError, messageOf } from "../../../../sdk/errors.js";
import type { RedisTarget } from "./redis-url.js";

const isReply = (error: unknown): boolean => error instanceof Error && error.name === "ReplyError";

/** Whether the next command needs a new connection. A reply such as OOM or BUSY leaves the old one as good as any. */
export function spoilsConnection(error: unknown): boolean {
  return !isReply(error) || /\b(READONLY|MASTERDOWN|UNOPENED|NOAUTH)\b/.test(messageOf(error));
}

function reasonOf(error: unknown, { password, sentinel }: RedisTarget): string {
  // A host with several addresses fails with one error for each, and no message.
  let reason = messageOf(error instanceof AggregateError ? error.errors[0] : error);
  for (const secret of [password, sentinel?.password]) if (secret) reason = reason.replaceAll(secret, "***");
  return reason
    .replace(/^All sentinels are unreachable and retry is disabled\./, "No Sentinel names a primary.")
    .replace(/^Stream isn't writeable.*/, "Connection is closed")
    .replace(/ script: [0-9a-f]{40}.*/, "")
    .replace(/[.\s]+$/, "");
}

/** An error for the user. The original is not kept as its cause, because ioredis attaches the command's arguments. */
export function explain(error: unknown, target: RedisTarget): LockstepError {
  if (error instanceof LockstepError) return error;
  const reason = reasonOf(error, target);
  return isReply(error) && /^(WRONGPASS|NOAUTH|NOPERM|ERR DB index)/.test(reason)
    ? new LockstepError("invalid", `${target.label} refuses the URL's user, password or database (${reason}).`)
    : new LockstepError("unavailable", `${target.label} is unavailable (${reason}).`);
}
