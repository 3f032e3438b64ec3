import type { LogEntry } from "../../proto/generated/index.js";
import { LockstepError } from "../../sdk/errors.js";
import type { Storage } from "../../sdk/storage/storage.js";
import { keys } from "../common/paths.js";
import { records } from "../common/records.js";

/** The next line of one container's log. */
interface Place {
  segment: number;
  line: number;
}

interface Unread {
  readonly place: Place;
  readonly entries: LogEntry[];
  readonly isFull: boolean;
}

/** A response stays well below the 4 MiB that gRPC clients take by default. */
const batchLength = 256 * 1024;

function parseCursor(cursor: string): Map<string, Place> {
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

/** Merges the logs of a job's containers by time. It holds one segment of each. */
export class LogReader {
  private readonly places: Map<string, Place>;

  constructor(
    private readonly storage: Storage,
    private readonly request: { jobId: string; cursor: string; containerId: string },
  ) {
    this.places = parseCursor(request.cursor);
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
      earliest.place.line++;
      if (earliest.entries.length === 0) await this.fetch(container, unread, earliest);
      if ((length += entry.message.length + 64) < batchLength && unread.size > 0) continue;
      const cursor = Array.from(this.places, ([name, { segment, line }]) => `${name}:${segment}:${line}`).join();
      yield { entries, cursor };
      [entries, length] = [[], 0];
    }
  }

  /** Puts a container's next lines into `unread`, the last first. `spent` is the segment that has just run out. */
  private async fetch(container: string, unread: Map<string, Unread>, spent?: Unread): Promise<void> {
    const place = this.places.get(container) ?? this.places.set(container, { segment: 0, line: 0 }).get(container)!;
    unread.delete(container);
    if (spent && !spent.isFull) return;
    if (spent) Object.assign(place, { segment: place.segment + 1, line: 0 });
    const bytes = await this.storage.read(keys.logSegment(this.request.jobId, container, place.segment));
    if (!bytes) return;
    const { entries, isFull } = records.log.decode(bytes);
    const next = { place, entries: entries.slice(place.line).reverse(), isFull };
    if (next.entries.length > 0) unread.set(container, next);
    else await this.fetch(container, unread, next);
  }
}
