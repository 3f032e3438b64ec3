// The file in which output waits. It has no name once it is open, so it goes with the process, however that ends.
import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeSync } from "node:fs";
import { join } from "node:path";
import { LockstepError, messageOf } from "../../base/errors.js";
import type { Spill } from "./output-queue.js";

/** The file is made in `folder` when it is first needed, and closed whenever all has been taken back. */
export function spillFile(folder: string): Spill {
  let descriptor: number | undefined;
  let endBytes = 0;
  let waiting = 0;

  function open(): number {
    const path = join(folder, `output-${randomUUID()}`);
    const opened = openSync(path, "wx+", 0o600);
    unlinkSync(path);
    endBytes = 0;
    return opened;
  }

  function closeIfEmpty(): void {
    if (waiting > 0 || descriptor === undefined) return;
    closeSync(descriptor);
    descriptor = undefined;
  }

  function takeBack(start: number, length: number): Uint8Array {
    const bytes = new Uint8Array(length);
    try {
      for (let done = 0; done < length;) done += readSync(descriptor!, bytes, done, length - done, start + done);
      return bytes;
    } finally {
      waiting--;
      closeIfEmpty();
    }
  }

  return (bytes) => {
    const { length } = bytes;
    try {
      descriptor ??= open();
      for (let done = 0; done < length;) done += writeSync(descriptor, bytes, done, length - done, endBytes + done);
    } catch (cause) {
      closeIfEmpty();
      const problem = `The job's output cannot wait on the worker's disk for its turn to be stored: ${messageOf(cause)}`;
      throw new LockstepError("unavailable", `${problem}. Give the worker a larger --work-dir.`, { cause });
    }
    const start = endBytes;
    endBytes += length;
    waiting++;
    return () => takeBack(start, length);
  };
}
