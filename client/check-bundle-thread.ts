// The thread that `checkBundle` starts. It imports the job, and posts the reason to refuse it or else an empty string.
import { join } from "node:path";
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../base/errors.js";
import { bundleFile } from "../cluster/bundle-folder.js";
import { importInterceptors } from "../cluster/import-interceptors.js";
import { addInterceptors } from "../engine/interceptors/support.js";
import { checkOptionsFit, importJob, type KindOptions } from "../engine/job.js";
import { checkParams } from "../engine/runtime/params.js";
import { loadBuiltin } from "../library/registry.js";
import type { SpecParams } from "./job-options.js";

const { folder, builtin, paramsJson, paramTexts, kindOptions, interceptors } = workerData as SpecParams & {
  folder: string;
  builtin: string | undefined;
  interceptors: (SpecParams & { file: string })[];
  kindOptions: KindOptions;
};
try {
  const job = builtin ? (await loadBuiltin(builtin)).job : await importJob(join(folder, bundleFile));
  checkOptionsFit(job, kindOptions);
  await checkParams(job.params, paramsJson, paramTexts);
  await addInterceptors(job, await importInterceptors(folder, interceptors), kindOptions.quorum);
  parentPort!.postMessage("");
} catch (error) {
  // A file or a server that this machine lacks may be there on the workers.
  const isLocal = "syscall" in Object((error as Error | undefined)?.cause);
  parentPort!.postMessage(isLocal ? "" : messageOf(error));
}
