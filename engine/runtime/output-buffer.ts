// How a call's records and saved files are gathered into the pieces that commits store.
import type { OutputFormat } from "../../io/output/listing.js";
import type { StoredBytes } from "../../io/storage/storage.js";
import { parseExactJson } from "../../io/types/exact-json.js";
import { decodeValue } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";
import { toRecordJson } from "../values/json.js";
import type { Host } from "./host.js";

/**
 * Whole records or, with `name`, a saved file. Records are JSON Lines, except for Parquet, which needs their types:
 * there each is its size in four bytes, and then its encoding as a value. Both are stored formats.
 */
export interface OutputPiece {
  /** It is absent for the master's output. */
  readonly partition?: number;
  readonly name?: string;
  /** For a map job: the number of the piece's first row. A file has such pieces in this order, also one with a `name`. */
  readonly row?: number;
  readonly content: Uint8Array | StoredBytes;
}

const sizeBytes = 4;

/** A record as a piece holds it. */
export function encodeRecord(record: unknown, format: OutputFormat | undefined): string | Buffer {
  if (format !== "parquet") return `${toRecordJson(record)}\n`;
  const encoded = encodeValue(record, "record");
  const bytes = Buffer.allocUnsafe(sizeBytes + encoded.length);
  bytes.set(encoded, bytes.writeUInt32LE(encoded.length));
  return bytes;
}

/** The records of a piece, each with its size there. */
export function* recordsIn(piece: Uint8Array, format: OutputFormat): Generator<[record: unknown, sizeBytes: number]> {
  const bytes = Buffer.from(piece.buffer, piece.byteOffset, piece.length);
  for (let start = 0; start < bytes.length;) {
    const isEncoded = format === "parquet";
    const end = isEncoded ? start + sizeBytes + bytes.readUInt32LE(start) : bytes.indexOf("\n", start) + 1;
    const record = isEncoded
      ? decodeValue(bytes.subarray(start + sizeBytes, end))
      : parseExactJson(bytes.toString("utf8", start, end), true);
    yield [record, end - start];
    start = end;
  }
}

/** Output up to this size travels inline with its call's report, and shares one file with the rest of its commit. */
const maxInlineBytes = 8 * 1024;
const pieceBytes = 4 * 2 ** 20;

/** Gathers one call's output. Large pieces go to storage while the call goes on. */
export class OutputBuffer {
  private readonly pieces: Promise<OutputPiece>[] = [];
  private records = Buffer.alloc(0);
  private usedBytes = 0;
  private inlineBytesLeft = maxInlineBytes;

  constructor(
    private readonly host: Host,
    private readonly partition: number | undefined,
  ) {}

  write(record: unknown): void {
    const encoded = encodeRecord(record, this.host.outputFormat);
    const start = this.claim(Buffer.byteLength(encoded));
    if (typeof encoded === "string") this.records.write(encoded, start);
    else this.records.set(encoded, start);
  }

  close(): Promise<OutputPiece[]> {
    this.flushRecords();
    this.records = Buffer.alloc(0);
    return Promise.all(this.pieces);
  }

  /** Adds a saved file or, without `name`, some records. The caller gives up `bytes`. */
  add(name: string | undefined, bytes: Uint8Array): void {
    const isSmall = bytes.length <= this.inlineBytesLeft;
    if (isSmall) this.inlineBytesLeft -= bytes.length;
    const stored = isSmall ? Promise.resolve(bytes) : (this.host.storeOutput?.(bytes) ?? this.host.store(bytes));
    const piece = stored.then((content) => ({ partition: this.partition, name, content }));
    // A failed store is reported by `close`. A failed try is never closed, and must leave no unhandled rejection.
    piece.catch(() => undefined);
    this.pieces.push(piece);
  }

  /** Makes room for a record, and returns where it starts. */
  private claim(bytes: number): number {
    if (this.usedBytes + bytes > pieceBytes) this.flushRecords();
    const start = this.usedBytes;
    this.usedBytes += bytes;
    if (this.usedBytes > this.records.length) {
      const capacity = Math.max(this.usedBytes, Math.min(2 * this.usedBytes, pieceBytes));
      this.records = Buffer.concat([this.records.subarray(0, start)], capacity);
    }
    return start;
  }

  private flushRecords(): void {
    const bytes = new Uint8Array(this.records.subarray(0, this.usedBytes));
    this.usedBytes = 0;
    if (bytes.length > 0) this.add(undefined, bytes);
  }
}
