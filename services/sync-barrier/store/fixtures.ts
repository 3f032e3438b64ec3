// Shorthand for the stores' tests.
import { randomUUID } from "node:crypto";
import { pino, type Logger } from "pino";
import type { Operation, Outcome, Store, WatchEvent } from "./store.js";

const withData =
  (kind: "create" | "set") =>
  (path: string, data: string | Buffer = "", more: object = {}): Operation => ({
    kind,
    path,
    data: Buffer.from(data),
    ...more,
  });

export const create = withData("create");
export const set = withData("set");
export const remove = (path: string, more: object = {}): Operation => ({ kind: "delete", path, ...more });
export const check = (path: string, more: object = {}): Operation => ({ kind: "check", path, ...more });

export const apply = (store: Store, ...operations: Operation[]): Promise<Outcome> =>
  store.transact({ id: randomUUID(), operations });

export const textAt = async (store: Store, path: string): Promise<string | undefined> =>
  (await store.get(path))?.data.toString();

export function recordingLog(messages: string[] = []): Logger {
  return pino({}, { write: (line) => messages.push((JSON.parse(line) as { msg: string }).msg) });
}

/** A watch that is read on demand, and ends with its store. */
export class Watcher {
  private readonly events: AsyncIterator<WatchEvent>;
  /** Of the last event taken. */
  cursor: string | undefined;

  constructor(store: Store, path = "/", depth = Infinity, cursor?: string) {
    this.events = store.watch({ path, depth, cursor }, new AbortController().signal)[Symbol.asyncIterator]();
  }

  /** Starts a watch, and takes its first reset. */
  static async from(store: Store, path?: string, depth?: number): Promise<Watcher> {
    const watcher = new Watcher(store, path, depth);
    const [first] = await watcher.take(1);
    if (first !== "reset") throw new Error(`The watch began with "${first}".`);
    return watcher;
  }

  /** The next events, as in "created /a", "reset" or "end". */
  async take(count: number): Promise<string[]> {
    const taken: string[] = [];
    while (taken.length < count) {
      const next = await this.events.next();
      const value = next.done ? undefined : next.value;
      this.cursor = value?.cursor;
      taken.push(!value ? "end" : value.kind === "reset" ? "reset" : `${value.kind} ${value.path}`);
    }
    return taken;
  }
}
