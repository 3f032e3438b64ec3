// The environment of a job's processes: the rules for its variables, and its time zone and locale, which a client takes
// from its own machine.
import type { NamedText } from "../proto/generated/index.js";
import { formatSize } from "./quantities.js";

export const variablePattern = /^[A-Za-z_][A-Za-z0-9_]*$/;

/** Variables that a job may neither set nor copy from a worker. */
export const reservedVariablePattern = /^(LOCKSTEP_|NODE_CHANNEL_)/i;

/** Linux starts no process with a longer `NAME=VALUE` or argument, counting the NUL at its end. */
const maxStringBytes = 128 * 1024;
/** Linux usually allows 2 MiB for all of them. The rest is left for the worker's own variables. */
const maxTotalBytes = 1024 * 1024;

/** Says why no process could be started with these variables and this command. Undefined if one could. */
export function whyTooLargeToStart(
  variables: readonly NamedText[],
  command: readonly string[] = [],
): string | undefined {
  const sizes = [
    ...variables.map(({ name, value }) => ({ what: `the variable ${name}`, text: `${name}=${value}` })),
    ...command.map((text, index) => ({ what: `word ${index + 1} of the command`, text })),
  ].map(({ what, text }) => ({ what, sizeBytes: Buffer.byteLength(text) + 1 }));
  const long = sizes.find(({ sizeBytes }) => sizeBytes > maxStringBytes);
  if (long) return `${long.what} takes ${long.sizeBytes} bytes, and the limit is ${formatSize(maxStringBytes)}`;
  const totalBytes = sizes.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
  if (totalBytes <= maxTotalBytes) return undefined;
  const all = command.length > 0 ? "the command and its variables" : "the variables";
  return `${all} take ${totalBytes} bytes together, and the limit is ${formatSize(maxTotalBytes)}`;
}
