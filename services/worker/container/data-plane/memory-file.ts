import { closeSync, fstatSync, openSync, readSync, statSync, type Stats } from "node:fs";
import { fill } from "./memory.js";

/** Where a value lies in a memory-backed file. The file has no name, and is reached through a process that holds it. */
export interface FileAddress {
  readonly sizeBytes: number;
  readonly pid: number;
  readonly fd: number;
  readonly device: number;
  readonly inode: number;
}

const isMeant = ({ dev, ino }: Stats, { device, inode }: FileAddress): boolean => dev === device && ino === inode;

/** The path that leads to a file without a name. Linux lets only the user of the process that holds it follow it. */
export function pathTo(address: FileAddress): string | undefined {
  const path = `/proc/${address.pid}/fd/${address.fd}`;
  try {
    return isMeant(statSync(path), address) ? path : undefined;
  } catch {
    return undefined;
  }
}

/** A reader's hold on such a file, which lasts even if its writer dies. */
export class MemoryFile {
  private constructor(readonly address: FileAddress) {}

  /** Undefined if it is closed by now, or belongs to another user or another namespace of processes. */
  static open(address: FileAddress): MemoryFile | undefined {
    // An unchecked path may lead to anything, and to open a pipe would block.
    const path = pathTo(address);
    if (path === undefined) return undefined;
    try {
      const fd = openSync(path, "r");
      if (isMeant(fstatSync(fd), address)) return new MemoryFile({ ...address, pid: process.pid, fd });
      closeSync(fd);
      return undefined;
    } catch {
      return undefined;
    }
  }

  read(isShared: boolean): Promise<Uint8Array> {
    const { fd, sizeBytes } = this.address;
    return fill(sizeBytes, isShared, (slice, offset) => {
      if (readSync(fd, slice, 0, slice.length, offset) < slice.length) throw new Error("Its file was cut short.");
    });
  }

  close(): void {
    closeSync(this.address.fd);
  }
}
