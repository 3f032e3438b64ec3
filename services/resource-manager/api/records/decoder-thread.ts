// The thread that decodes output in CSV and Parquet, with the readers that a job's input has.
import { parentPort } from "node:worker_threads";
import { LockstepError, messageOf } from "../../../../base/errors.js";
import { encodeValue } from "../../../../engine/values/encode.js";
import { toRecordJson } from "../../../../engine/values/json.js";
import { openFile } from "../../../../io/input/formats/open-file.js";
import { wholeFile } from "../../../../io/input/records/file-reader.js";
import { checkInputOptions } from "../../../../io/input/records/options.js";
import type { Row } from "../../../../io/input/records/partition.js";
import { batchBytes, type Batch, type DecodeReply, type DecodeRequest } from "./batch.js";

/** A job may write a longer record than an input may have by default. */
const options = checkInputOptions({ maxRecordSize: "256Mi" });
/** The rows come from one block or row group of the file, which bounds their size. */
const rowsPerValue = 2_048;

function* asValues(rows: readonly Row[], firstRow: number): Generator<Batch> {
  for (let start = 0; start < rows.length; start += rowsPerValue) {
    const some = rows.slice(start, start + rowsPerValue);
    yield { encoding: "values", bytes: encodeValue(some, "records"), next: firstRow + start + some.length };
  }
}

function* asJsonLines(rows: readonly Row[], firstRow: number): Generator<Batch> {
  let text = "";
  for (const [at, row] of rows.entries()) {
    text += `${toRecordJson(row)}\n`;
    if (text.length < batchBytes && at < rows.length - 1) continue;
    yield { encoding: "jsonLines", bytes: new TextEncoder().encode(text), next: firstRow + at + 1 };
    text = "";
  }
}

async function* batchesOf({ file, firstRow, encoding }: DecodeRequest): AsyncGenerator<Batch, undefined> {
  const reader = await openFile(file, options);
  const encode = encoding === "values" ? asValues : asJsonLines;
  let seen = 0;
  for await (const rows of reader?.rows(wholeFile(file), reader.columns, () => undefined) ?? []) {
    const skipped = Math.max(0, firstRow - seen);
    yield* encode(rows.slice(skipped), seen + skipped);
    seen += rows.length;
  }
}

function serve(request: DecodeRequest): void {
  const { port } = request;
  const batches = batchesOf(request);
  async function nextReply(): Promise<DecodeReply> {
    try {
      return { batch: (await batches.next()).value };
    } catch (error) {
      return { error: { code: error instanceof LockstepError ? error.code : "internal", message: messageOf(error) } };
    }
  }
  port.on("message", () => void nextReply().then((reply) => port.postMessage(reply)));
  // Closing a file checks it once more, which nobody is left to hear of.
  port.on("close", () => void batches.return(undefined).catch(() => undefined));
}

parentPort!.on("message", serve);
