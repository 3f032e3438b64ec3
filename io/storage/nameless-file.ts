// A scratch file that loses its name as it is opened. Nobody else can open it, and it goes with its process, however
// that ends.
//
// The kernel's page cache makes reading it again nearly free, as long as it fits there. Passes over a larger file find
// none of it cached, and filling and emptying the cache then takes longer than the disk does. So such a file is read
// with O_DIRECT, where the file system has that.
import { randomUUID } from "node:crypto";
import { closeSync, constants, openSync, read, unlinkSync, writeSync } from "node:fs";
import { totalmem } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

/** A direct read needs its memory, its position and its length to be multiples of the disk's block. */
export const blockBytes = 4096;

export interface ScratchFile {
  write(bytes: Uint8Array, position: number): void;
  /**
   * Fills `target`. The read starts at once, and goes on while the calling thread computes. `isAligned` promises that
   * it is in whole blocks.
   */
  read(target: Uint8Array, position: number, isAligned: boolean): Promise<void>;
  close(): void;
}

/** The memory that this process may have, under its cgroup if it has one. */
export const availableBytes = (): number => Math.min(process.constrainedMemory() || Infinity, totalmem());

const readAt = promisify(read);

async function readAll(descriptor: number, target: Uint8Array, position: number): Promise<void> {
  const { length } = target;
  for (let done = 0; done < length;) {
    const { bytesRead } = await readAt(descriptor, target, done, length - done, position + done);
    if (bytesRead === 0) throw new Error("the file has been cut short");
    done += bytesRead;
  }
}

function openDirect(path: string): number | undefined {
  try {
    return constants.O_DIRECT && openSync(path, constants.O_RDONLY | constants.O_DIRECT);
  } catch {
    return undefined;
  }
}

/** `cacheBytes` is the most that the page cache could hold of the file. */
export function openNamelessFile(
  folder: string,
  cacheBytes = availableBytes() - process.memoryUsage.rss(),
): ScratchFile {
  const path = join(folder, `spill-${randomUUID()}`);
  const descriptor = openSync(path, "wx+", 0o600);
  const direct = openDirect(path);
  unlinkSync(path);
  let sizeBytes = 0;
  let canReadDirectly = direct !== undefined;
  return {
    write(bytes, position) {
      for (let done = 0; done < bytes.length;) {
        done += writeSync(descriptor, bytes, done, bytes.length - done, position + done);
      }
      sizeBytes = Math.max(sizeBytes, position + bytes.length);
    },
    async read(target, position, isAligned) {
      if (isAligned && canReadDirectly && sizeBytes > cacheBytes) {
        try {
          return await readAll(direct!, target, position);
        } catch (error) {
          // Some file systems have larger blocks, or refuse only now.
          if ((error as NodeJS.ErrnoException).code !== "EINVAL") throw error;
          canReadDirectly = false;
        }
      }
      return readAll(descriptor, target, position);
    },
    close() {
      closeSync(descriptor);
      if (direct !== undefined) closeSync(direct);
    },
  };
}
