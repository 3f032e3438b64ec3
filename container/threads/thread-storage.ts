// The cluster's storage as a job's thread uses it: each use waits while storage is away, and says so.
import { retry } from "../../base/retry.js";
import { storageRetry } from "../../cluster/failure-table.js";
import { keys } from "../../cluster/storage-layout.js";
import { abandoned } from "../../engine/runtime/job-failure.js";
import { storeBytes, type Storage, type StoredBytes } from "../../io/storage/storage.js";
import type { Assignment } from "../assignment.js";
import type { ThreadPlatform } from "../platform.js";
import type { ThreadTask } from "./protocol.js";

interface ThreadEpoch {
  /** The thread's latest task. */
  current(): ThreadTask;
  /** Throws once that is over. */
  checkWanted(): void;
}

export class ThreadStorage {
  /** For an attempt that is given to `withRetries` or `inEpoch`. */
  readonly raw: Storage;

  constructor(
    private readonly platform: ThreadPlatform,
    private readonly assignment: Assignment,
    private readonly epoch: ThreadEpoch,
    private readonly noteWait: (reason: string | undefined) => void,
  ) {
    this.raw = platform.world.openStorage(assignment.storage);
  }

  withRetries<Value>(attempt: () => Promise<Value>): Promise<Value> {
    return retry(this.platform.world, attempt, storageRetry(this.assignment.leaseMs, this.noteWait));
  }

  /** Waits for storage, but not past the epoch. */
  readonly inEpoch = <Value>(attempt: () => Promise<Value>): Promise<Value> =>
    this.withRetries(() => {
      this.epoch.checkWanted();
      return attempt();
    });

  /** Returns a function that stores bytes under the present epoch, unless that has ended by then. */
  storer(): (bytes: Uint8Array) => Promise<StoredBytes> {
    const { epochId, taskNumber } = this.epoch.current();
    return (bytes) => {
      const key = `${keys.epoch(this.assignment.submission.jobId, epochId)}/${this.platform.world.random.hex(16)}`;
      return this.inEpoch(() => {
        if (taskNumber !== this.epoch.current().taskNumber) throw abandoned();
        return storeBytes(this.raw, key, bytes);
      });
    };
  }
}
