import { crc32 } from "node:zlib";
import { LockstepError } from "../../../../base/errors.js";
import type { Edit } from "./tree.js";

// A journal is one line of text that gives the format, and then records. A record is four little-endian 32-bit words
// (the JSON's length, the data's length, the CRC-32 of JSON and data, the CRC-32 of these three words), a JSON array of
// edits in which each `data` is a length, and the data of those edits, end to end.

const format = 1;
const headerBytes = 16;

export const firstLine = Buffer.from(`lockstep journal ${format}\n`);

type StoredEdit = Exclude<Edit, { kind: "put" }> | (Omit<Edit & { kind: "put" }, "data"> & { data: number });

export function encodeRecord(edits: readonly Edit[]): Buffer {
  const stored = edits.map((edit): StoredEdit => (edit.kind === "put" ? { ...edit, data: edit.data.length } : edit));
  const json = Buffer.from(JSON.stringify(stored));
  const data = edits.flatMap((edit) => (edit.kind === "put" ? [edit.data] : []));
  const record = Buffer.concat([Buffer.alloc(headerBytes), json, ...data]);
  record.writeUInt32LE(json.length, 0);
  record.writeUInt32LE(record.length - headerBytes - json.length, 4);
  record.writeUInt32LE(crc32(record.subarray(headerBytes)), 8);
  record.writeUInt32LE(crc32(record.subarray(0, 12)), 12);
  return record;
}

function decodeEdits(body: Buffer, jsonBytes: number): Edit[] {
  let offset = jsonBytes;
  return (JSON.parse(body.toString("utf8", 0, jsonBytes)) as StoredEdit[]).map((edit) => {
    if (edit.kind !== "put") return edit;
    const data = Buffer.from(body.subarray(offset, offset + edit.data));
    offset += edit.data;
    return { ...edit, data };
  });
}

function skipFirstLine(journal: Buffer, path: string): number {
  const match = /^lockstep journal (\d+)\n/.exec(journal.toString("latin1", 0, 32));
  if (!match) throw new LockstepError("damaged", `${path} is not a Lockstep journal. Move it away to start afresh.`);
  if (Number(match[1]) === format) return match[0].length;
  throw new LockstepError(
    "conflict",
    `${path} has format ${match[1]}, and this Lockstep reads format ${format}. Upgrade Lockstep, or use another folder.`,
  );
}

/**
 * Passes on the edits of every whole record, and returns the length of a torn last one. Damage with anything but zeros
 * after it is no torn write: acknowledged edits would be lost with it, so it is refused.
 */
export function replay(journal: Buffer, path: string, apply: (edit: Edit) => void): number {
  let rest = journal.subarray(skipFirstLine(journal, path));
  while (rest.length >= headerBytes) {
    const hasHeader = rest.readUInt32LE(12) === crc32(rest.subarray(0, 12));
    const end = headerBytes + (hasHeader ? rest.readUInt32LE(0) + rest.readUInt32LE(4) : 0);
    const body = rest.subarray(headerBytes, end);
    if (!hasHeader || end > rest.length || rest.readUInt32LE(8) !== crc32(body)) {
      if (rest.subarray(end).every((byte) => byte === 0)) break;
      const offset = journal.length - rest.length;
      throw new LockstepError(
        "damaged",
        `${path} is damaged at byte ${offset}. Restore it, cut it to ${offset} bytes to keep what came before, or move it away to start afresh.`,
      );
    }
    decodeEdits(body, rest.readUInt32LE(0)).forEach(apply);
    rest = rest.subarray(end);
  }
  return rest.length;
}
