// Decides whether an instance's files are kept once its command has ended, and how a loss changes that end.
import type { Exit } from "../../../proto/generated/index.js";
import { messageOf } from "../../../sdk/errors.js";
import type { Storage } from "../../../sdk/storage/storage.js";
import { someOf } from "../../../sdk/wording.js";
import { failureTable } from "../../common/failure-table.js";
import { keys } from "../../common/paths.js";
import type { LogLine } from "../assignment.js";
import type { Ending } from "../container-process.js";
import { patiently } from "../container/patience.js";
import { storeMadeFiles, type MadeFiles } from "./made-files.js";

export interface Keeping {
  readonly storage: Storage;
  readonly jobId: string;
  readonly containerId: string;
  readonly leaseMs: number;
  readonly findFiles: () => Promise<MadeFiles>;
  /** Adds a line to the job's log. */
  readonly log: (line: LogLine) => void;
}

const quoted = (names: readonly string[]): string => someOf(names.map((name) => JSON.stringify(name.slice(0, 200))));

/** An instance that was stopped runs again in a new folder, unless it is the job's end that has stopped it. */
async function isLastRun({ storage, jobId, leaseMs }: Keeping, { code }: Ending): Promise<boolean> {
  if (code === "FAILURE_CODE_UNSPECIFIED" || failureTable[code].owner === "job") return true;
  return patiently(() => storage.has(keys.verdict(jobId)), leaseMs, {}).catch(() => false);
}

/** Returns whether any files are stored, and a clause for each reason for which others are not. */
async function store(keeping: Keeping): Promise<{ hasFiles: boolean; losses: string[] }> {
  const { storage, leaseMs, log } = keeping;
  const { kept, lost, links } = await keeping.findFiles();
  if (links.length > 0)
    log({ level: "warn", message: `Links that lead to no file in the working folder are not kept: ${quoted(links)}.` });
  const losses = [...lost].map(([why, names]) => `${quoted(names)} could not be kept: ${why}`);
  if (kept.length === 0) return { hasFiles: false, losses };
  let hasWarned = false;
  const waiting = (reason: string | undefined): void => {
    if (reason && !hasWarned) log({ level: "warn", message: reason });
    hasWarned = true;
  };
  await patiently(() => storeMadeFiles(storage, keeping, kept), leaseMs, { waiting });
  return { hasFiles: true, losses };
}

/** Stores the instance's files. An instance that loses any has failed, so that no loss passes unseen. */
export async function keepFiles(keeping: Keeping, ending: Ending): Promise<Omit<Exit, "lastLogLines">> {
  if (!(await isLastRun(keeping, ending))) return ending;
  const { hasFiles, losses } = await store(keeping).catch((error: unknown) => ({
    hasFiles: false,
    losses: [`its files could not be kept: ${messageOf(error).replace(/\.$/, "")}`],
  }));
  if (losses.length === 0) return { ...ending, hasFiles };
  const code = ending.code === "FAILURE_CODE_UNSPECIFIED" ? "FAILURE_CODE_CRASH" : ending.code;
  return { cause: `${ending.cause}, but ${losses.join(", and ")}`, code, hasFiles };
}
