// Works out which of a job's paths exist only on the client's machine.
import { randomUUID } from "node:crypto";
import { rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { PathInfo } from "../../proto/generated/index.js";
import { lookUp, type PinnedFile } from "../input/byte-source.js";
import { pinInputs } from "../input/pin.js";
import { isS3Url } from "../s3/url.js";

/** What the cluster finds at each path. */
export type StatPaths = (paths: readonly string[]) => Promise<PathInfo[]>;

/**
 * The files of an input, if it is here and the cluster sees anything else at its path. What is not here is left for the
 * cluster to find, or to refuse.
 */
export async function unsharedFiles(input: string, statPaths: StatPaths): Promise<PinnedFile[] | undefined> {
  if (isS3Url(input)) return undefined;
  const files = await pinInputs([input]).catch(() => []);
  const theirs = await statPaths(files.map(({ path }) => path));
  const isShared = files.every(
    ({ sizeBytes, version }, at) => theirs[at]!.sizeBytes === sizeBytes && theirs[at]!.version === version,
  );
  return isShared ? undefined : files;
}

/** True if an output folder would lie on a disk that only this machine has. */
export async function isUnsharedFolder(output: string, statPaths: StatPaths): Promise<boolean> {
  if (isS3Url(output)) return false;
  const absent: string[] = [];
  let nearest = output;
  for (; !(await lookUp(nearest).catch(() => undefined)); nearest = dirname(nearest)) absent.push(nearest);
  const probe = join(nearest, `.lockstep-probe-${randomUUID()}`);
  try {
    await writeFile(probe, "");
  } catch {
    return false;
  }
  // The folder is the cluster's if the cluster sees the probe, or has more of the path than this machine has.
  const found = await statPaths([probe, ...absent]).finally(() => rm(probe));
  return !found.some(({ exists }) => exists);
}
