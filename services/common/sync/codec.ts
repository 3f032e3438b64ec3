// Sync messages as frames. All numbers are little-endian; a list or a run of bytes follows its 32-bit length.
import { lengthBytes } from "../frames.js";
import type { Arrival, Lap, SyncMessage } from "./messages.js";

/** A frame's first byte. A join and a refusal go on as JSON, and an empty frame is a heartbeat. */
export const Kind = { join: 1, refusal: 2, release: 3, arrival: 4 } as const;

function sizeOf({ parts, reports, laps }: Arrival): number {
  let size = 12;
  for (const { value } of parts) size += 12 + value.length;
  for (const report of reports) size += 4 + report.length;
  for (const { partitionMs, partitionRows, spans } of laps) {
    size += 48 + 8 * (partitionMs.length + partitionRows.length) + (spans === "" ? 0 : Buffer.byteLength(spans));
  }
  return size;
}

/** Writes or reads one frame, from front to back. */
class Cursor {
  private readonly view: DataView;

  constructor(
    readonly frame: Buffer,
    private at: number,
  ) {
    this.view = new DataView(frame.buffer, frame.byteOffset, frame.length);
  }

  putCount(count: number): void {
    this.view.setUint32((this.at += 4) - 4, count, true);
  }

  putNumber(number: number): void {
    this.view.setFloat64((this.at += 8) - 8, number, true);
  }

  putNumbers(numbers: readonly number[]): void {
    this.putCount(numbers.length);
    for (const number of numbers) this.putNumber(number);
  }

  putBytes(bytes: Uint8Array): void {
    this.putCount(bytes.length);
    this.frame.set(bytes, (this.at += bytes.length) - bytes.length);
  }

  putText(text: string): void {
    if (text === "") this.putCount(0);
    else this.putBytes(Buffer.from(text));
  }

  count(): number {
    return this.view.getUint32((this.at += 4) - 4, true);
  }

  number(): number {
    return this.view.getFloat64((this.at += 8) - 8, true);
  }

  numbers(): number[] {
    const numbers: number[] = [];
    for (let left = this.count(); left > 0; left--) numbers.push(this.number());
    return numbers;
  }

  bytes(): Uint8Array {
    const length = this.span();
    return new Uint8Array(this.frame.buffer, this.frame.byteOffset + this.at - length, length);
  }

  text(): string {
    const length = this.span();
    return length === 0 ? "" : this.frame.toString("utf8", this.at - length, this.at);
  }

  /** Passes a run of bytes, and returns its length. */
  private span(): number {
    const length = this.count();
    if ((this.at += length) > this.frame.length) throw new RangeError("A value goes past the end of its frame");
    return length;
  }
}

function begin(kind: number, superstep: number, restBytes: number): Cursor {
  const cursor = new Cursor(Buffer.allocUnsafe(lengthBytes + 9 + restBytes), lengthBytes + 1);
  cursor.frame.writeUInt32LE(9 + restBytes);
  cursor.frame[lengthBytes] = kind;
  cursor.putNumber(superstep);
  return cursor;
}

export function encodeSync({ arrival, release }: SyncMessage): Buffer {
  if (release) {
    const out = begin(Kind.release, release.superstep, 4 + release.value.length);
    out.putBytes(release.value);
    return out.frame;
  }
  const out = begin(Kind.arrival, arrival.superstep, sizeOf(arrival));
  out.putCount(arrival.parts.length);
  for (const { first, count, value } of arrival.parts) {
    out.putCount(first);
    out.putCount(count);
    out.putBytes(value);
  }
  out.putCount(arrival.reports.length);
  for (const report of arrival.reports) out.putBytes(report);
  out.putCount(arrival.laps.length);
  for (const lap of arrival.laps) {
    out.putCount(lap.placement);
    out.putNumber(lap.arrivedMs);
    out.putNumber(lap.computeMs);
    out.putNumber(lap.processorMs);
    out.putNumber(lap.pulledBytes);
    out.putNumbers(lap.partitionMs);
    out.putNumbers(lap.partitionRows);
    out.putText(lap.spans);
  }
  return out.frame;
}

const readLap = (from: Cursor): Lap => ({
  placement: from.count(),
  arrivedMs: from.number(),
  computeMs: from.number(),
  processorMs: from.number(),
  pulledBytes: from.number(),
  partitionMs: from.numbers(),
  partitionRows: from.numbers(),
  spans: from.text(),
});

/** `body` is that of a release or an arrival. Throws a RangeError if it is cut short. */
export function decodeSync(body: Buffer): SyncMessage {
  const from = new Cursor(body, 1);
  const superstep = from.number();
  if (body[0] === Kind.release) return { release: { superstep, value: from.bytes() } };
  const arrival: Arrival = { superstep, parts: [], reports: [], laps: [] };
  for (let left = from.count(); left > 0; left--) {
    arrival.parts.push({ first: from.count(), count: from.count(), value: from.bytes() });
  }
  for (let left = from.count(); left > 0; left--) arrival.reports.push(from.bytes());
  for (let left = from.count(); left > 0; left--) arrival.laps.push(readLap(from));
  return { arrival };
}
