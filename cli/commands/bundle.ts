import { writeFile } from "node:fs/promises";
import { basename, extname, resolve } from "node:path";
import { bundleJob } from "../../sdk/client/bundle.js";
import { LockstepError, messageOf } from "../../sdk/errors.js";
import { pinFile } from "../../sdk/input/pin.js";
import { canonical } from "../../sdk/output/folder.js";
import { sha256 } from "../../sdk/storage/stored-bytes.js";
import { print } from "../report.js";

export interface BundleFlags {
  output?: string;
  external?: string[];
  json?: boolean;
}

export async function bundle(job: string, { output, external = [], json }: BundleFlags): Promise<void> {
  const { path: source } = await pinFile(resolve(job));
  const path = resolve(output ?? `${basename(source, extname(source))}.bundle.mjs`);
  if ((await canonical(path)) === (await canonical(source))) {
    throw new LockstepError("invalid", "--output is the job's own file. Choose another.");
  }
  const bytes = await bundleJob(source, external);
  await writeFile(path, bytes).catch((error: unknown) =>
    Promise.reject(new LockstepError("invalid", `The bundle cannot be written: ${messageOf(error)}`)),
  );
  print(json ? JSON.stringify({ path, id: await sha256(bytes), sizeBytes: bytes.length }) : path);
}
