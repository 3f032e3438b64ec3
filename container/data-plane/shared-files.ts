// Containers on one machine hand each other large values in memory-backed files, which spares the copies of a socket.
import { randomUUID } from "node:crypto";
import { closeSync, fstatSync, openSync, readSync, statSync, unlinkSync, writevSync, type Stats } from "node:fs";
import { encodedSize, type Encoded } from "../../engine/values/buffers.js";
import { loadMapper, type MapFile, type Mapping } from "./mapping.js";
import { allocate, fill } from "./memory.js";

/** Where a value lies in a memory-backed file. The file has no name, and is reached through a process that holds it. */
export interface FileAddress {
  readonly sizeBytes: number;
  readonly pid: number;
  readonly fd: number;
  readonly device: number;
  readonly inode: number;
}

/** Five little-endian doubles. */
export const addressBytes = 40;

export const encodeAddress = ({ sizeBytes, pid, fd, device, inode }: FileAddress): Uint8Array =>
  new Uint8Array(Float64Array.of(sizeBytes, pid, fd, device, inode).buffer);

export function decodeAddress(bytes: Uint8Array): FileAddress {
  const view = new DataView(bytes.buffer, bytes.byteOffset, addressBytes);
  const field = (index: number): number => view.getFloat64(8 * index, true);
  return { sizeBytes: field(0), pid: field(1), fd: field(2), device: field(3), inode: field(4) };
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
      const fd = openSync(path, "r+");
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

/** Files grow in steps of this size, so that values of about one size can take each other's. */
const stepBytes = 128 * 1024;
/** A worker that samples its containers' memory does not see these files, so a thread writes only this much to them. */
const maxPoolBytes = 64 * 2 ** 20;
/**
 * The sizes of values may go in a cycle, as those of the levels of a tree do. A file waits this long for its next turn.
 */
const maxIdleSupersteps = 16;
/** A mapping halves the cost of a copy. That repays loading the mapper only in a job that moves many large values. */
const mapping = { minValueBytes: 128 * 1024, afterBytes: 32 * 2 ** 20 };

let loaded: { mapFile: MapFile | undefined } | undefined;

function systemMapper(): MapFile | undefined {
  loaded ??= { mapFile: loadMapper() };
  return loaded.mapFile;
}

export interface SharedFileOptions {
  /** Mapped pages count as the memory of each process that touches them. */
  readonly maxMappedBytes: number;
  /** @default "/dev/shm" */
  readonly folder?: string;
  /** Called whenever a file is worth mapping. @default the one on `koffi` */
  readonly mapper?: () => MapFile | undefined;
}

interface OpenFile {
  /** In this process. For a file that this thread writes, the size is the most that it may hold. */
  readonly address: FileAddress;
  /** The latest superstep in which its value is read. */
  superstep: number;
  mapping?: Mapping;
}

/**
 * The memory-backed files that one thread writes and reads in one epoch. Each is written over in a later superstep,
 * since new pages cost more than the copy. For the same reason a reader keeps it open, and mapped.
 */
export class SharedFilePool {
  private readonly written = new Set<OpenFile>();
  /** Other threads' files, by their inode. */
  private readonly opened = new Map<number, OpenFile>();
  private superstep = -1;
  private roomBytes = maxPoolBytes;
  private mappedBytes = 0;
  private movedBytes = 0;

  constructor(private readonly options: SharedFileOptions) {}

  /** `superstep` is the one in which the value is read. Undefined if there is no room for it. */
  write(superstep: number, value: Encoded): FileAddress | undefined {
    const sizeBytes = encodedSize(value);
    const fileBytes = Math.ceil(sizeBytes / stepBytes) * stepBytes;
    const file = this.freeFile(fileBytes) ?? this.newFile(fileBytes);
    if (!file) return undefined;
    file.superstep = superstep;
    if (this.copyInto(file, value instanceof Uint8Array ? [value] : value, sizeBytes)) {
      return { ...file.address, sizeBytes };
    }
    this.discard(file);
    this.roomBytes = 0;
    return undefined;
  }

  /** A value of this superstep, as bytes that the caller owns. Undefined if its file cannot be opened from here. */
  read(address: FileAddress): Uint8Array | undefined {
    const file = this.open(address);
    if (!file) return undefined;
    const { sizeBytes } = address;
    const bytes = allocate(sizeBytes, false);
    const mapped = this.viewOf(file, sizeBytes);
    if (mapped) bytes.set(mapped);
    else if (readSync(file.address.fd, bytes, 0, sizeBytes, 0) < sizeBytes) return undefined;
    return bytes;
  }

  /** A value of this superstep where it lies, until the next `advance`. Undefined if its file is not mapped. */
  borrow(address: FileAddress): Uint8Array | undefined {
    const file = this.open(address);
    return file && this.viewOf(file, address.sizeBytes);
  }

  /** Nobody reads the values of earlier supersteps any more. */
  advance(superstep: number): void {
    if (superstep === this.superstep) return;
    this.superstep = superstep;
    this.discardIdle(maxIdleSupersteps);
    // An open file keeps its pages, also after its writer has let go of it.
    let openedBytes = 0;
    for (const [inode, file] of this.opened) {
      openedBytes += file.address.sizeBytes;
      if (file.superstep >= superstep - (openedBytes > maxPoolBytes ? 2 : maxIdleSupersteps)) continue;
      this.opened.delete(inode);
      this.closeFile(file);
    }
  }

  close(): void {
    this.advance(Infinity);
    this.roomBytes = 0;
  }

  private open(address: FileAddress): OpenFile | undefined {
    const { device, inode } = address;
    if (this.superstep === Infinity) return undefined;
    for (const own of this.written) if (own.address.inode === inode && own.address.device === device) return own;
    let file = this.opened.get(inode);
    if (!file) {
      const held = MemoryFile.open(address);
      if (!held) return undefined;
      file = { address: held.address, superstep: this.superstep };
      this.opened.set(inode, file);
    }
    file.superstep = this.superstep;
    return file.address.device === device ? file : undefined;
  }

  private copyInto(file: OpenFile, pieces: readonly Uint8Array[], sizeBytes: number): boolean {
    const mapped = this.viewOf(file, sizeBytes);
    if (mapped) {
      let offset = 0;
      for (const piece of pieces) {
        mapped.set(piece, offset);
        offset += piece.length;
      }
      return true;
    }
    try {
      return writevSync(file.address.fd, pieces, 0) === sizeBytes;
    } catch {
      // A full folder gives a short write or an error.
      return false;
    }
  }

  /**
   * The start of a file in mapped memory. Only pages that a system call has written are mapped, since in a full folder
   * the touch of any other would end the process.
   */
  private viewOf(file: OpenFile, sizeBytes: number): Uint8Array | undefined {
    if (file.mapping && file.mapping.bytes.length >= sizeBytes) return file.mapping.bytes.subarray(0, sizeBytes);
    if (sizeBytes < mapping.minValueBytes) return undefined;
    this.movedBytes += sizeBytes;
    if (this.movedBytes <= mapping.afterBytes) return undefined;
    this.unmap(file);
    const { maxMappedBytes, mapper = systemMapper } = this.options;
    const { size: fileBytes } = fstatSync(file.address.fd);
    if (fileBytes < sizeBytes || this.mappedBytes + fileBytes > maxMappedBytes) return undefined;
    file.mapping = mapper()?.(file.address.fd, fileBytes);
    if (file.mapping) this.mappedBytes += fileBytes;
    return file.mapping?.bytes.subarray(0, sizeBytes);
  }

  private discardIdle(supersteps: number): void {
    for (const file of this.written) if (file.superstep < this.superstep - supersteps) this.discard(file);
  }

  private freeFile(fileBytes: number): OpenFile | undefined {
    for (const file of this.written) {
      const { sizeBytes } = file.address;
      if (file.superstep < this.superstep && sizeBytes >= fileBytes && sizeBytes < 2 * fileBytes) return file;
    }
    return undefined;
  }

  private newFile(fileBytes: number): OpenFile | undefined {
    if (fileBytes > this.roomBytes) this.discardIdle(2);
    if (fileBytes > this.roomBytes) return undefined;
    const address = createFile(this.options.folder ?? "/dev/shm", fileBytes);
    if (!address) {
      this.roomBytes = 0;
      return undefined;
    }
    const file = { address, superstep: this.superstep };
    this.written.add(file);
    this.roomBytes -= fileBytes;
    return file;
  }

  private discard(file: OpenFile): void {
    this.written.delete(file);
    this.roomBytes += file.address.sizeBytes;
    this.closeFile(file);
  }

  private closeFile(file: OpenFile): void {
    this.unmap(file);
    closeSync(file.address.fd);
  }

  private unmap(file: OpenFile): void {
    this.mappedBytes -= file.mapping?.bytes.length ?? 0;
    file.mapping?.release();
    file.mapping = undefined;
  }
}

/** Its name is removed at once, so that it cannot outlast the processes that hold it. */
function createFile(folder: string, sizeBytes: number): FileAddress | undefined {
  const path = `${folder}/lockstep-${randomUUID()}`;
  let fd: number;
  try {
    fd = openSync(path, "wx+", 0o600);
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
