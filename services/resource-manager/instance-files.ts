// Joins the files that workers have stored for a command job's instances into the job's one output.
import { instanceOf } from "../../sdk/commands/names.js";
import { LockstepError } from "../../sdk/errors.js";
import { checkPresent, formatListing, mapFiles, parseListing, type ListedFile } from "../../sdk/output/listing.js";
import { successFile } from "../../sdk/output/names.js";
import type { Storage } from "../../sdk/storage/storage.js";
import { readLedger } from "../common/command-ledger.js";
import { keptOutput } from "../common/job-output.js";
import { keys } from "../common/paths.js";

/** One container for each instance: the one whose end is in the ledger, or else the one that the job's end stopped. */
async function chooseContainers(storage: Storage, jobId: string, hasSucceeded: boolean): Promise<string[]> {
  const { ends, interrupted } = await readLedger(storage, jobId);
  const chosen = new Map([...ends].map(([instance, { filesContainer }]) => [instance, filesContainer]));
  for (const container of hasSucceeded ? [] : await storage.list(keys.instances(jobId))) {
    if (chosen.has(instanceOf(container)) || interrupted.has(container)) continue;
    if (await storage.has(keys.instanceListing(jobId, container))) chosen.set(instanceOf(container), container);
  }
  return [...chosen.values()].filter((container) => container !== undefined).sort();
}

async function moveToOutput(storage: Storage, jobId: string, container: string): Promise<ListedFile[]> {
  const instance = instanceOf(container);
  const listed = await storage.read(keys.instanceListing(jobId, container));
  if (!listed) throw new LockstepError("damaged", `The list of the files of ${instance} is missing from storage.`);
  await storage.move(keys.instanceFiles(jobId, container), `${keys.output(jobId)}/${instance}`);
  return parseListing(listed).files.map((file) => ({ ...file, name: `${instance}/${file.name}` }));
}

/** Moves each instance's files into the output that is kept with the job, and returns its listing. It is safe to repeat. */
export async function gatherInstanceFiles(
  storage: Storage,
  jobId: string,
  { hasSucceeded }: { hasSucceeded: boolean },
): Promise<Buffer> {
  const output = keptOutput(storage, jobId);
  const gathered = await output.read(successFile);
  if (gathered) return gathered;
  const containers = await chooseContainers(storage, jobId, hasSucceeded);
  const files = (await mapFiles(containers, (container) => moveToOutput(storage, jobId, container))).flat();
  await checkPresent(output, "", { files });
  const listed = Buffer.from(formatListing(hasSucceeded ? { files } : { files, isPartial: true }));
  await output.write(successFile, listed);
  return listed;
}
