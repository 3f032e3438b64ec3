import { LockstepError } from "../errors.js";
import type { PinnedFile } from "./byte-source.js";
import { resolveColumns } from "./column-names.js";
import type { FileReader, Format } from "./file-reader.js";
import { openFile } from "./open-file.js";
import type { CheckedOptions } from "./options.js";

export { resolveColumns };

export interface InputDescription {
  readonly format: Format;
  /** Empty for LIBSVM. */
  readonly columns: readonly string[];
}

export function checkHasInput(files: readonly PinnedFile[]): void {
  if (files.length === 0) throw new LockstepError("invalid", "The job reads input, and has none. Give --input.");
}

/** The first file with anything in it, which names the input's format and columns. */
export async function leadingFile(files: readonly PinnedFile[], options: CheckedOptions): Promise<FileReader> {
  checkHasInput(files);
  for (const file of files) {
    const reader = await openFile(file, options);
    if (reader !== undefined) return reader;
  }
  const which = files.length === 1 ? `${files[0]!.path} is` : `its ${files.length} files are`;
  throw new LockstepError("invalid", `The input has no rows: ${which} empty.`);
}

/** Reads only the head of the first file, and refuses one that is empty or ambiguous. */
export async function describeInput(files: readonly PinnedFile[], options: CheckedOptions): Promise<InputDescription> {
  const { format, columns } = await leadingFile(files, options);
  return { format, columns };
}
