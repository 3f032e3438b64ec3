import { randomUUID } from "node:crypto";
import { closeSync, fstatSync, openSync, unlinkSync, writevSync } from "node:fs";
import { sizeOf, type Encoded } from "../../../../sdk/values/pieces.js";
import { MemoryFile, type FileAddress } from "./memory-file.js";

/** A socket takes less than this in one write. */
const minValueBytes = 128 * 1024;
/** A worker that samples its containers' memory does not see these files, so a thread keeps only this much in them. */
const maxSpoolBytes = 64 * 2 ** 20;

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
export class Spool {
  private readonly slots = new Set<Slot>();
  private superstep = -1;
  private roomBytes = maxSpoolBytes;

  constructor(private readonly folder = "/dev/shm") {}

  /** Undefined if the value is not worth a file, or there is no room for it. */
  write(superstep: number, value: Encoded): FileAddress | undefined {
    const sizeBytes = sizeOf(value);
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

  /** Nobody reads the values of earlier supersteps any more. A file that has lain idle for a whole one goes. */
  advance(superstep: number): void {
    this.superstep = superstep;
    for (const slot of this.slots) if (slot.superstep < superstep - 2) this.discard(slot);
  }

  close(): void {
    this.advance(Infinity);
    this.roomBytes = 0;
  }

  private freeSlot(sizeBytes: number): Slot | undefined {
    const fits = ({ address }: Slot): boolean => address.sizeBytes >= sizeBytes && address.sizeBytes < 2 * sizeBytes;
    return [...this.slots].find((slot) => slot.superstep < this.superstep && fits(slot));
  }

  private newSlot(valueBytes: number): Slot | undefined {
    // Values of about one size can then take each other's files.
    const sizeBytes = Math.ceil(valueBytes / minValueBytes) * minValueBytes;
    if (sizeBytes > this.roomBytes) return undefined;
    const address = createFile(this.folder, sizeBytes);
    if (!address) return void (this.roomBytes = 0);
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
  trial?.close();
  return trial ? address : void closeSync(fd);
}
