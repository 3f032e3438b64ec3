// Stands in for node:fs/promises in the simulator's bundle, and adds input files that take no real time to read.
import * as real from "fs/promises";

export * from "fs/promises";

/** A file's name says what it holds. */
export const inputPath = (rows: number): string => `/input/${rows}.jsonl`;

export const inputRows = (rows: number) => Array.from({ length: rows }, (_, id) => ({ id, key: (id * id) % 11 }));

function contentAt(path: string): Buffer | undefined {
  const [, rows] = /^\/input\/(\d+)\.jsonl$/.exec(path) ?? [];
  return (
    rows &&
    Buffer.from(
      inputRows(Number(rows))
        .map((row) => `${JSON.stringify(row)}\n`)
        .join(""),
    )
  );
}

const statsOf = ({ length }: Buffer) => ({
  isFile: () => true,
  size: BigInt(length),
  mtimeNs: 1n,
  ctimeNs: 1n,
  ino: 1n,
});

export async function stat(path: string, options) {
  const content = contentAt(path);
  return content ? statsOf(content) : real.stat(path, options);
}

export async function open(path: string, ...rest) {
  const content = contentAt(path);
  if (!content) return real.open(path, ...rest);
  return {
    stat: async () => statsOf(content),
    read: async (target, offset, length, position) => ({
      bytesRead: content.copy(target, offset, position, position + length),
    }),
    close: async () => undefined,
  };
}
