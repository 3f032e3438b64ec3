// Storage in memory, for the cluster's records and for output folders. Like S3 it has keys and no empty folders. A
// request takes effect at one moment between its start and its answer or, in an outage, long after it has been given up.
import { LockstepError } from "../../../base/errors.js";
import type { Content, Storage } from "../../../io/storage/storage.js";
import type { SimulatedProcess } from "./process.js";
import type { SeededRandom } from "./random.js";
import { leaseMs, type Timeline } from "./timeline.js";
import type { Transcript } from "./transcript.js";

/** The cluster's own. Every other location is an output folder. */
export const storageLocation = "/storage";

export interface Outage {
  /** "refusing" fails each request at once, and "hanging" after a while. "flaky" fails some, before or after they apply. */
  readonly kind: "refusing" | "hanging" | "flaky" | "slow";
  readonly untilMs: number;
  readonly affects: (process: SimulatedProcess, location: string) => boolean;
}

export interface StoredFile {
  readonly bytes: Buffer;
  readonly writer: SimulatedProcess;
  /** True if it was written after its writer had given the request up, or had died. */
  readonly isLate: boolean;
}

const isAtOrBelow = (path: string, prefix: string): boolean =>
  path.startsWith(prefix) && (path.length === prefix.length || path[prefix.length] === "/");

async function bytesOf(content: Content): Promise<Buffer> {
  if (typeof content === "string" || content instanceof Uint8Array) return Buffer.from(content);
  const chunks = [];
  for await (const chunk of content) chunks.push(Buffer.from(chunk));
  return Buffer.concat(chunks);
}

/** The files of all locations. */
export class StorageServer {
  /** By location and key, joined with a slash. */
  readonly files = new Map<string, StoredFile>();
  readonly outages: Outage[] = [];
  /** Each hears of a file before it is put in place. */
  readonly writeListeners: ((path: string, file: StoredFile) => void)[] = [];
  /** Each hears of a file that is being read. */
  readonly readListeners: ((path: string) => void)[] = [];

  constructor(
    private readonly timeline: Timeline,
    private readonly random: SeededRandom,
    private readonly transcript: Transcript,
  ) {}

  /** The paths at and below `prefix`. */
  pathsBelow(prefix: string): string[] {
    const paths = [];
    for (const path of this.files.keys()) if (isAtOrBelow(path, prefix)) paths.push(path);
    return paths;
  }

  /** A file as a job's input. No job reads one, so its version never matters. */
  entryAt(path: string) {
    const file = this.files.get(path);
    return file && { kind: "file" as const, file: { path, sizeBytes: file.bytes.length, version: "0" } };
  }

  /** The `Storage` through which `process` reaches `location`. */
  open(process: SimulatedProcess, location: string): Storage {
    const { files } = this;
    const pathOf = (key: string): string => `${location}/${key}`.replace(/\/$/, "");
    const request = <Value>(apply: (isLate: boolean) => Value) => this.request(process, location, apply);
    const put = (path: string, bytes: Buffer, isLate: boolean): true => {
      const file = { bytes, writer: process, isLate };
      this.transcript.say?.(process.name, `stores ${path}${isLate ? ", late" : ""}`);
      for (const listener of this.writeListeners) listener(path, file);
      files.set(path, file);
      return true;
    };
    const read = (key: string) =>
      request(() => {
        const file = files.get(pathOf(key));
        if (file) for (const listener of this.readListeners) listener(pathOf(key));
        return file && Buffer.from(file.bytes);
      });
    return {
      read,
      has: (key) => request(() => files.has(pathOf(key))),
      size: (key) => request(() => files.get(pathOf(key))?.bytes.length),
      async *stream(key, offset = 0, end = Infinity) {
        const bytes = await read(key);
        if (!bytes) throw new LockstepError("not-found", `${pathOf(key)} is missing.`);
        if (offset < bytes.length) yield bytes.subarray(offset, end);
      },
      async write(key, content) {
        const bytes = await bytesOf(content);
        await request((isLate) => put(pathOf(key), bytes, isLate));
      },
      async create(key, content) {
        const bytes = await bytesOf(content);
        return request((isLate) => !files.has(pathOf(key)) && put(pathOf(key), bytes, isLate));
      },
      move: (from, to) =>
        request((isLate) => {
          const paths = this.pathsBelow(pathOf(from));
          for (const path of paths) {
            put(pathOf(to) + path.slice(pathOf(from).length), files.get(path).bytes, isLate);
            files.delete(path);
          }
          return paths.length > 0;
        }),
      copy: (from, to) =>
        request((isLate) => {
          const source = files.get(pathOf(from));
          return source !== undefined && (files.has(pathOf(to)) || put(pathOf(to), source.bytes, isLate));
        }),
      list: (prefix) =>
        request(() => {
          const folder = pathOf(prefix);
          const names = this.pathsBelow(folder).map((path) => path.slice(folder.length + 1).split("/", 1)[0]);
          return [...new Set(names)].filter(Boolean).sort();
        }),
      remove: (prefix) =>
        request(() => {
          const paths = this.pathsBelow(pathOf(prefix));
          if (paths.length > 0) this.transcript.say?.(process.name, `removes ${pathOf(prefix)}`);
          for (const path of paths) files.delete(path);
        }),
    };
  }

  private request<Value>(
    process: SimulatedProcess,
    location: string,
    apply: (isLate: boolean) => Value,
  ): Promise<Value> {
    const { timeline, random } = this;
    return new Promise((resolve, reject) => {
      if (!process.isAlive) return;
      const outage = this.outages.find(
        ({ untilMs, affects }) => timeline.nowMs < untilMs && affects(process.main, location),
      );
      const latencyMs = random.between(1, outage?.kind === "slow" ? leaseMs / 8 : 6);
      if (!outage || outage.kind === "slow" || (outage.kind === "flaky" && random.chance(0.6))) {
        return void timeline.after(latencyMs, () => {
          const value = apply(!process.isAlive);
          process.receive(() => resolve(value));
        });
      }
      const failsAfterMs = outage.kind === "hanging" ? leaseMs / 2 : latencyMs + 1;
      process.deliver(failsAfterMs, () => reject(new LockstepError("unavailable", `${location} does not answer.`)));
      if (outage.kind === "refusing" || random.chance(0.5)) return;
      const appliesAtMs = outage.kind === "hanging" ? outage.untilMs + latencyMs : timeline.nowMs + latencyMs;
      timeline.at(appliesAtMs, () => {
        this.transcript.reach("late request to storage");
        apply(true);
      });
    });
  }
}
