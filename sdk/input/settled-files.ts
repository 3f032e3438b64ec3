import { withSource, type ByteSource, type PinnedFile } from "./byte-source.js";

const mostRemembered = 64;

/** Gives a function that calls `settle` unless it has lately done so for this file and these `settings`, which are JSON. */
export function settledFiles<Settled>(): (
  file: PinnedFile,
  settings: unknown,
  settle: (source: ByteSource) => Promise<Settled>,
) => Promise<Settled> {
  const remembered = new Map<string, Settled>();
  return async (file, settings, settle) => {
    const key = JSON.stringify([file.path, file.sizeBytes, file.version, settings]);
    const settled = remembered.has(key) ? (remembered.get(key) as Settled) : await withSource(file, settle);
    remembered.delete(key);
    remembered.set(key, settled);
    if (remembered.size > mostRemembered) remembered.delete(remembered.keys().next().value!);
    return settled;
  };
}
