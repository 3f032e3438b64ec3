import { vi } from "vitest";
import { fillTable } from "../data-set.ts";
import { BufferPool } from "../files/buffer-pool.ts";
import { fileSystemOf } from "../files/pinned-file.ts";
import { readingsOf, recordingReads } from "../files/readings.ts";
import { wholeFile } from "../records/file-reader.ts";
import { checkInputOptions } from "../records/options.ts";
import { RowSink } from "../records/row-sink.ts";

export const MiB = 2 ** 20;

/** Keeps only the size of each batch, and the sum of each column's numbers or of its texts' lengths. */
class SummingSink extends RowSink {
  batches = [];
  sums = this.names.map(() => 0);

  addBatch(count, columns) {
    let bytes = 0;
    for (const [slot, column] of columns.entries()) {
      for (let row = 0; row < count; row++) {
        const value = typeof column === "function" ? column(row) : column[row];
        this.sums[slot] += value?.length ?? Number(value);
        bytes += value?.length ?? 8;
      }
    }
    this.batches.push(bytes);
  }

  resize() {}
}

/** Reads columns of a pinned file, and tells what they add up to and what reading them took. */
export async function measureFill(pinned, numbers, texts = []) {
  const files = recordingReads([pinned]);
  const options = checkInputOptions({});
  const system = fileSystemOf(pinned.path);
  const { open } = system;
  const reads = [];
  const opening = vi.spyOn(system, "open").mockImplementation(async (file) => {
    const source = await open(file);
    const read = (target, position) => {
      reads.push(target.length);
      return source.read(target, position);
    };
    return { ...source, read };
  });
  const taking = vi.spyOn(BufferPool.prototype, "take");
  try {
    const sink = new SummingSink([...numbers, ...texts], numbers.length, options);
    await fillTable({ files, options, slices: [wholeFile(pinned)], countRows() {}, warn() {} }, sink);
    const buffers = new Set(taking.mock.results.map(({ value }) => value.buffer));
    return {
      sums: sink.sums,
      largestBatch: Math.max(...sink.batches),
      largestRead: Math.max(...reads),
      bytesRead: reads.reduce((sum, bytes) => sum + bytes),
      pooledBytes: [...buffers].reduce((sum, { byteLength }) => sum + byteLength, 0),
      readings: readingsOf(files),
    };
  } finally {
    opening.mockRestore();
    taking.mockRestore();
  }
}
