// Reads a job's log. Workers store each container's lines in numbered segments, and this merges them by time.
import { LockstepError } from "../../../base/errors.js";
import { records } from "../../../cluster/records.js";
import { keys } from "../../../cluster/storage-layout.js";
import type { Storage } from "../../../io/storage/storage.js";
import type { LogEntry } from "../../../proto/generated/index.js";

/** Where the next line of one container's log is. */
interface Position {
  segment: number;
  line: number;
}

/** The lines of one container's segment that have not been returned, the last first. */
interface Unread {
  readonly position: Position;
  readonly entries: LogEntry[];
  readonly isFull: boolean;
}

/** A response stays well below the 4 MiB that gRPC clients take by default. */
const batchLength = 256 * 1024;

function parseCursor(cursor: string): Map<string, Position> {
  return new Map(
    (cursor === "" ? [] : cursor.split(",")).map((part) => {
      const [, container, segment, line] = /^([\w.-]+):(\d{1,9}):(\d{1,9})$/.exec(part) ?? [];
      if (!container) throw new LockstepError("invalid", "The cursor did not come from GetLogs.");
      return [container, { segment: Number(segment), line: Number(line) }];
    }),
  );
}

/** Lines of one millisecond go by their containers' ids, so that the order is the same from any cursor. */
function goesBefore([id, { entries }]: [string, Unread], [otherId, other]: [string, Unread]): boolean {
  const laterMs = entries.at(-1)!.timeMs - other.entries.at(-1)!.timeMs;
  return laterMs < 0 || (laterMs === 0 && id < otherId);
}

/** It holds one segment of each container in memory. */
export class LogReader {
  private readonly positions: Map<string, Position>;

  constructor(
    private readonly storage: Storage,
    private readonly request: { jobId: string; cursor: string; containerId: string },
  ) {
    this.positions = parseCursor(request.cursor);
  }

  /** What has been stored since the last call, in batches. Each one's cursor points past it. */
  async *read(): AsyncGenerator<{ entries: LogEntry[]; cursor: string }> {
    const { jobId, containerId } = this.request;
    const unread = new Map<string, Unread>();
    for (const container of await this.storage.list(keys.logs(jobId))) {
      if (containerId === "" || container === containerId) await this.fetch(container, unread);
    }
    let entries: LogEntry[] = [];
    let length = 0;
    while (unread.size > 0) {
      const [container, earliest] = [...unread].reduce((a, b) => (goesBefore(b, a) ? b : a));
      const entry = earliest.entries.pop()!;
      entries.push(entry);
      earliest.position.line++;
      if (earliest.entries.length === 0) await this.fetch(container, unread, earliest);
      length += entry.message.length + 64;
      if (length < batchLength && unread.size > 0) continue;
      const cursor = Array.from(this.positions, ([name, { segment, line }]) => `${name}:${segment}:${line}`).join();
      yield { entries, cursor };
      entries = [];
      length = 0;
    }
  }

  /** Puts a container's next lines into `unread`. `finished` is the segment that has just run out. */
  private async fetch(container: string, unread: Map<string, Unread>, finished?: Unread): Promise<void> {
    const position = this.positions.get(container) ?? { segment: 0, line: 0 };
    this.positions.set(container, position);
    unread.delete(container);
    if (finished && !finished.isFull) return;
    if (finished) Object.assign(position, { segment: position.segment + 1, line: 0 });
    const bytes = await this.storage.read(keys.logSegment(this.request.jobId, container, position.segment));
    if (!bytes) return;
    const { entries, isFull } = records.log.decode(bytes);
    const next = { position, entries: entries.slice(position.line).reverse(), isFull };
    if (next.entries.length > 0) unread.set(container, next);
    else await this.fetch(container, unread, next);
  }
}
