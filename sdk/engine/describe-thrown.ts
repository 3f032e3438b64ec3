import { inspect } from "node:util";
import { LockstepError } from "../errors.js";

/** How much of an error is shown: characters of its message, and frames of its stack. */
interface Room {
  readonly length: number;
  readonly frames: number;
}

const errorRoom: Room = { length: 2_000, frames: 8 };
const causeRoom: Room = { length: 400, frames: 2 };
/** Lockstep's own messages may quote a whole description. */
const ownErrorRoom: Room = { length: 8_000, frames: 8 };
const maxCauses = 6;
const maxFrameLength = 300;
/** A cut moves back by up to this many characters to end on a whole word. */
const maxWordLength = 256;

let hideSecrets = (text: string): string => text;

/** Secrets are found by their whole text, so a thread that has any must hide them before a text is cut. */
export function hideBeforeCutting(hide: (text: string) => string): void {
  hideSecrets = hide;
}

/** The text if it has at most `maxLength` characters, and otherwise its start with a note of how much is left out. */
export function cutShort(text: string, maxLength: number): string {
  if (text.length <= maxLength) return text;
  const hidden = hideSecrets(text);
  if (hidden.length <= maxLength) return hidden;
  const note = (kept: number): string => ` [${hidden.length - kept} more characters]`;
  const head = hidden.slice(0, maxLength - note(0).length);
  const lastSpace = head.search(/\s\S*$/);
  const kept = lastSpace >= 0 && head.length - lastSpace <= maxWordLength ? lastSpace : head.length;
  return head.slice(0, kept) + note(kept);
}

/** The folder of Lockstep's built code, spelled as stack traces spell it: a file URL escapes spaces, for one. */
const builtFolder = /file:\/\/\S*\/dist\/(?=[^/\s]+$)/m.exec(new Error().stack?.split("\n")[1] ?? "")?.[0];

const isOwnFrame = (frame: string): boolean =>
  (builtFolder !== undefined && frame.includes(builtFolder)) || /\bnode:|<anonymous>\)?$/.test(frame);

function usersFrames({ stack, message }: Error, count: number): string[] {
  const text = typeof stack === "string" ? stack : "";
  // A message may quote another stack, whose frames are not this error's.
  const messageAt = typeof message === "string" ? text.indexOf(message) : -1;
  return text
    .slice(messageAt < 0 ? 0 : messageAt + message.length)
    .split("\n")
    .filter((line) => /^ +at /.test(line) && !isOwnFrame(line))
    .slice(0, count)
    .map((frame) => cutShort(frame, maxFrameLength));
}

function describeOne(thrown: unknown, room: Room): string {
  if (!(thrown instanceof Error)) {
    // `inspect` must not cut or wrap a string, which could split a secret.
    return cutShort(inspect(thrown, { maxStringLength: Infinity, breakLength: Infinity }), room.length);
  }
  const isOwn = thrown instanceof LockstepError;
  const message = typeof thrown.message === "string" ? thrown.message : inspect(thrown.message);
  const text = cutShort(isOwn ? message : `${thrown.name}: ${message}`.trimEnd(), room.length);
  const { code } = thrown as { code?: unknown };
  const hasCode = !isOwn && (typeof code === "string" || typeof code === "number");
  const suffix = hasCode ? ` (code ${cutShort(String(code), maxWordLength)})` : "";
  return [text + suffix, ...usersFrames(thrown, room.frames)].join("\n");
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

/** What was thrown, with its code, its causes and the frames that are the user's. The text has a bounded size. */
export function describeThrown(thrown: unknown): string {
  if (!(thrown instanceof Error)) return `it threw ${describeOne(thrown, errorRoom)}`;
  // The message of a LockstepError already says what its cause adds.
  if (thrown instanceof LockstepError) return describeOne(thrown, ownErrorRoom);
  const causes = causesOf(thrown).map((cause) => `Caused by ${describeOne(cause, causeRoom)}`);
  return [describeOne(thrown, errorRoom), ...causes].join("\n");
}
