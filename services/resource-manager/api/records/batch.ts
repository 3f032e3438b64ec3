// What the readers of output files give, and what the decoding thread is asked.
import type { MessagePort } from "node:worker_threads";
import type { ErrorCode } from "../../../../base/errors.js";
import type { PinnedFile } from "../../../../io/input/files/pinned-file.js";

/** A batch ends with the record that takes it past this size. */
export const batchBytes = 256 * 1024;

/** Whole records of one file. */
export interface Batch {
  /** The field of the response that `bytes` belong in. */
  readonly encoding: "jsonLines" | "values";
  readonly bytes: Uint8Array;
  /** Where the next batch starts: at a byte of JSON Lines, or at a row of any other format. */
  readonly next: number;
}

export interface DecodeRequest {
  readonly file: PinnedFile;
  readonly firstRow: number;
  readonly encoding: Batch["encoding"];
  /** Each message on it asks for one `DecodeReply`. Closing it ends the reading. */
  readonly port: MessagePort;
}

/** It has neither field at the end of the file. */
export interface DecodeReply {
  readonly batch?: Batch;
  readonly error?: { readonly code: ErrorCode; readonly message: string };
}
