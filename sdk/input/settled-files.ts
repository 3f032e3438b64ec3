import { withSource, type ByteSource, type PinnedFile } from "./byte-source.js";

const mostRemembered = 64;

/**
 * Gives a function that calls `settle` unless it has lately done so for these `settings`, which are JSON, and this very
 * `file` object. A file that is pinned anew may have other content under the same size and time.
 */
export function settledFiles<Settled>(): (
  file: PinnedFile,
  settings: unknown,
  settle: (source: ByteSource) => Promise<Settled>,
) => Promise<Settled> {
  const remembered = new Map<string, { file: PinnedFile; settled: Settled }>();
  return async (file, settings, settle) => {
    const key = JSON.stringify([file.path, settings]);
    const known = remembered.get(key);
    const settled = known?.file === file ? known.settled : await withSource(file, settle);
    remembered.delete(key);
    remembered.set(key, { file, settled });
    if (remembered.size > mostRemembered) remembered.delete(remembered.keys().next().value!);
    return settled;
  };
}
