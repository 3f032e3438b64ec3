// Hive's layout, in which a folder such as `region=north` gives a column to all the files below it.
import { unescape } from "node:querystring";
import { readDate } from "../../types/dates.js";
import { wholeValue } from "../../types/decimal.js";
import { msPerDay, Timestamp } from "../../types/timestamp.js";
import type { PinnedFile } from "./pinned-file.js";

const nullMarker = "__HIVE_DEFAULT_PARTITION__";
/** DuckDB once wrote this. Among words it may be a word. */
const olderNullMarker = "NULL";

const isHiveFolder = (step: string): boolean => step.indexOf("=") > 0;
const keyOf = (folder: string): string => unescape(folder.slice(0, folder.indexOf("=")));

/**
 * Notes the folders that give each file columns. Those are the ones below the root of its input, which `roots` has by
 * its path. One above the root counts only if it tells the inputs apart, so that `/runs/id=7/` adds nothing to what it
 * holds.
 */
export function withFolders(files: readonly PinnedFile[], roots: ReadonlyMap<string, string>): PinnedFile[] {
  const folderLists = files.map(({ path }) => path.split("/").slice(0, -1));
  const byKey = new Map<string, { files: number; folders: Set<string> }>();
  for (const steps of folderLists) {
    for (const [key, folder] of new Map(steps.filter(isHiveFolder).map((step) => [keyOf(step), step]))) {
      const seen = byKey.get(key) ?? { files: 0, folders: new Set() };
      byKey.set(key, { files: seen.files + 1, folders: seen.folders.add(folder) });
    }
  }
  const tellsApart = (folder: string): boolean => {
    const seen = byKey.get(keyOf(folder))!;
    return seen.files === files.length && seen.folders.size > 1;
  };
  return files.map((file, at) => {
    const rootDepth = roots.get(file.path)!.replace(/\/+$/, "").split("/").length;
    const folders = folderLists[at]!.filter(
      (step, depth) => isHiveFolder(step) && (depth >= rootDepth || tellsApart(step)),
    );
    return folders.length === 0 ? file : { ...file, folders };
  });
}

/** By column, the text that a file's folders give it, or null. */
export function folderTexts({ folders = [] }: PinnedFile): Map<string, string | null> {
  return new Map(
    folders.map((folder) => {
      const text = folder.slice(folder.indexOf("=") + 1);
      return [keyOf(folder), text === nullMarker ? null : unescape(text)];
    }),
  );
}

interface FolderType {
  fits(text: string): boolean;
  valueOf(text: string): unknown;
}

/** Only a value's one plain spelling fits, so that `007` and the version `1.10` stay text. */
const folderTypes: readonly FolderType[] = [
  { fits: (text) => /^(0|-?[1-9]\d*)$/.test(text), valueOf: wholeValue },
  { fits: (text) => /^-?\d/.test(text) && String(Number(text)) === text.replace(/\.0$/, ""), valueOf: Number },
  { fits: (text) => text === "true" || text === "false", valueOf: (text) => text === "true" },
  {
    fits: (text) => /^\d{4}-\d\d-\d\d$/.test(text) && readDate(text) !== undefined,
    valueOf: (text) => new Timestamp("date", readDate(text)!["day-first"]! * msPerDay),
  },
];

/** For each column of the folders, the function from its text to its value. It is undefined for a column of words. */
export function folderColumns(files: readonly PinnedFile[]): Map<string, FolderType["valueOf"] | undefined> {
  const candidates = new Map<string, readonly FolderType[]>();
  for (const file of files) {
    for (const [column, text] of folderTexts(file)) {
      const fitting = (candidates.get(column) ?? folderTypes).filter(
        (type) => text === null || text === olderNullMarker || type.fits(text),
      );
      candidates.set(column, fitting);
    }
  }
  return new Map(
    Array.from(candidates, ([column, [type]]) => [
      column,
      type && ((text) => (text === olderNullMarker ? null : type.valueOf(text))),
    ]),
  );
}
