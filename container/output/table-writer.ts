// What the writers of CSV and Parquet share. Both give all of a job's files the same columns, so they see every record
// before they write any.
import { recordsIn } from "../../engine/runtime/output-buffer.js";
import { valueColumn, type OutputFormat } from "../../io/output/listing.js";

export type Fields = Record<string, unknown>;

/** A record with its size in storage. */
export type SizedFields = readonly [fields: Fields, sizeBytes: number];

export interface TableWriter {
  survey(fields: Fields): void;
  /** The bytes of one file. They follow from its records alone, and not from how those are batched. */
  write(batches: AsyncIterable<Iterable<SizedFields>>): AsyncIterable<Buffer>;
}

export function isFields(value: unknown): value is Fields {
  const prototype: unknown = typeof value === "object" && value !== null ? Object.getPrototypeOf(value) : undefined;
  return prototype === Object.prototype || prototype === null;
}

export const fieldOf = (fields: Fields, name: string): unknown => (Object.hasOwn(fields, name) ? fields[name] : null);

function* fieldsIn(piece: Buffer, format: OutputFormat): Generator<SizedFields> {
  for (const [record, sizeBytes] of recordsIn(piece, format)) {
    yield [isFields(record) ? record : { [valueColumn]: record }, sizeBytes];
  }
}

/** The records of each piece, which are parsed as they are asked for. */
export async function* batchesIn(
  pieces: AsyncIterable<Buffer>,
  format: OutputFormat,
): AsyncGenerator<Iterable<SizedFields>> {
  for await (const piece of pieces) yield fieldsIn(piece, format);
}
