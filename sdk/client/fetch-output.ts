import { createHash, randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { LockstepError } from "../errors.js";
import { checkOutputSpares } from "../output/folder.js";
import { isInsideFolder, stagingFolder, successFile, successFormat } from "../output/names.js";
import { checkEmpty, publishOutput } from "../output/publish.js";
import { openOutput } from "../storage/open-storage.js";

export interface Destination {
  readonly folder: string;
  readonly overwrite: boolean;
}

interface Listed {
  readonly name: string;
  readonly sha256: string;
}

async function* checked(chunks: AsyncIterable<Buffer>, { name, sha256 }: Listed): AsyncGenerator<Buffer> {
  const hash = createHash("sha256");
  for await (const chunk of chunks) yield (hash.update(chunk), chunk);
  if (hash.digest("hex") !== sha256) throw new LockstepError("damaged", `${name} has changed since the job wrote it.`);
}

/** Copies a job's output into `folder`, by the rules of `--output`: old files go only once the new ones are whole. */
export async function fetchOutput(
  read: (name: string) => AsyncIterable<Buffer>,
  { folder, overwrite }: Destination,
): Promise<void> {
  const output = openOutput(folder);
  await checkOutputSpares(folder, "the current folder", [process.cwd()]);
  if (!overwrite) await checkEmpty(output, folder);
  const list = await buffer(read(successFile));
  const { formatVersion, files } = JSON.parse(list.toString()) as { formatVersion: number; files: Listed[] };
  if (formatVersion > successFormat) {
    throw new LockstepError(
      "conflict",
      `The output's ${successFile} has format ${formatVersion}, and this Lockstep reads up to ${successFormat}. Upgrade it.`,
    );
  }
  const id = randomUUID();
  const staged = `${stagingFolder(id)}/files`;
  try {
    for (const file of files) {
      if (!isInsideFolder(file.name))
        throw new LockstepError("damaged", `${successFile} names ${file.name}, outside it.`);
      await output.write(`${staged}/${file.name}`, checked(read(file.name), file));
    }
    await output.write(`${staged}/${successFile}`, list);
    await publishOutput(output, id, "files", overwrite);
  } finally {
    await output.remove(stagingFolder(id));
  }
}
