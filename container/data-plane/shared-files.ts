// Containers on one machine hand each other large values in memory-backed files, which spares the copies of a socket.
import { randomUUID } from "node:crypto";
import { closeSync, fstatSync, openSync, readSync, statSync, unlinkSync, writevSync, type Stats } from "node:fs";
import { encodedSize, type Encoded } from "../../engine/values/buffers.js";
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

/** A socket takes less than this in one write. */
const minValueBytes = 128 * 1024;
/** A worker that samples its containers' memory does not see these files, so a thread keeps only this much in them. */
const maxPoolBytes = 64 * 2 ** 20;
/**
 * The sizes of values may go in a cycle, as those of the levels of a tree do. A file waits this long for its next turn.
 */
const maxIdleSupersteps = 16;

interface Slot {
  /** Its size is the file's. */
  readonly address: FileAddress;
  /** The superstep in which its value is read. */
  superstep: number;
}

/**
 * The memory-backed files that one thread writes in one epoch. Each is written over in a later superstep, since new
 * pages cost more than the copy.
 */
export class SharedFilePool {
  private readonly slots = new Set<Slot>();
  private superstep = -1;
  private roomBytes = maxPoolBytes;

  constructor(private readonly folder = "/dev/shm") {}

  /** Undefined if the value is not worth a file, or there is no room for it. */
  write(superstep: number, value: Encoded): FileAddress | undefined {
    const sizeBytes = encodedSize(value);
    if (sizeBytes < minValueBytes) return undefined;
    const slot = this.freeSlot(sizeBytes) ?? this.newSlot(sizeBytes);
    if (!slot) return undefined;
    slot.superstep = superstep;
    try {
      const pieces = value instanceof Uint8Array ? [value] : value;
      if (writevSync(slot.address.fd, pieces, 0) === sizeBytes) return { ...slot.address, sizeBytes };
    } catch {
      // A full folder gives a short write or an error.
    }
    this.discard(slot);
    this.roomBytes = 0;
    return undefined;
  }

  /** Nobody reads the values of earlier supersteps any more. */
  advance(superstep: number): void {
    this.superstep = superstep;
    this.discardIdle(maxIdleSupersteps);
  }

  close(): void {
    this.advance(Infinity);
    this.roomBytes = 0;
  }

  private discardIdle(supersteps: number): void {
    for (const slot of this.slots) if (slot.superstep < this.superstep - supersteps) this.discard(slot);
  }

  private freeSlot(sizeBytes: number): Slot | undefined {
    const fits = ({ address }: Slot): boolean => address.sizeBytes >= sizeBytes && address.sizeBytes < 2 * sizeBytes;
    return [...this.slots].find((slot) => slot.superstep < this.superstep && fits(slot));
  }

  private newSlot(valueBytes: number): Slot | undefined {
    // Values of about one size can then take each other's files.
    const sizeBytes = Math.ceil(valueBytes / minValueBytes) * minValueBytes;
    if (sizeBytes > this.roomBytes) this.discardIdle(2);
    if (sizeBytes > this.roomBytes) return undefined;
    const address = createFile(this.folder, sizeBytes);
    if (!address) {
      this.roomBytes = 0;
      return undefined;
    }
    const slot = { address, superstep: this.superstep };
    this.slots.add(slot);
    this.roomBytes -= sizeBytes;
    return slot;
  }

  private discard(slot: Slot): void {
    this.slots.delete(slot);
    this.roomBytes += slot.address.sizeBytes;
    closeSync(slot.address.fd);
  }
}

/** Its name is removed at once, so that it cannot outlast the processes that hold it. */
function createFile(folder: string, sizeBytes: number): FileAddress | undefined {
  const path = `${folder}/lockstep-${randomUUID()}`;
  let fd: number;
  try {
    fd = openSync(path, "wx", 0o600);
  } catch {
    return undefined;
  }
  unlinkSync(path);
  const { dev: device, ino: inode } = fstatSync(fd);
  const address = { sizeBytes, pid: process.pid, fd, device, inode };
  const trial = MemoryFile.open(address);
  if (trial) trial.close();
  else closeSync(fd);
  return trial && address;
}
