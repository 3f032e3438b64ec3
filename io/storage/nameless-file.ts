// A scratch file that loses its name as it is opened. Nobody else can open it, and it goes with its process, however
// that ends.
import { randomUUID } from "node:crypto";
import { closeSync, openSync, read, unlinkSync, writeSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

export interface ScratchFile {
  write(bytes: Uint8Array, position: number): void;
  /** Fills `target`. The read starts at once, and goes on while the calling thread computes. */
  read(target: Uint8Array, position: number): Promise<void>;
  close(): void;
}

const readAt = promisify(read);

export function openNamelessFile(folder: string): ScratchFile {
  const path = join(folder, `spill-${randomUUID()}`);
  const descriptor = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  return {
    write(bytes, position) {
      for (let done = 0; done < bytes.length;) {
        done += writeSync(descriptor, bytes, done, bytes.length - done, position + done);
      }
    },
    async read(target, position) {
      const { length } = target;
      for (let done = 0; done < length;) {
        const { bytesRead } = await readAt(descriptor, target, done, length - done, position + done);
        if (bytesRead === 0) throw new Error("the file has been cut short");
        done += bytesRead;
      }
    },
    close: () => closeSync(descriptor),
  };
}
