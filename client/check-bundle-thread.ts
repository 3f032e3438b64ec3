// The thread that `checkBundle` starts. It imports the job, and posts the reason to refuse it or else an empty string.
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../base/errors.js";
import { checkOptionsFit, importJob, type KindOptions } from "../engine/job.js";
import { checkParams } from "../engine/runtime/params.js";
import type { SpecParams } from "./job-options.js";

const { path, paramsJson, paramTexts, kindOptions } = workerData as SpecParams & {
  path: string;
  kindOptions: KindOptions;
};
try {
  const job = await importJob(path);
  checkOptionsFit(job, kindOptions);
  await checkParams(job.params, paramsJson, paramTexts);
  parentPort!.postMessage("");
} catch (error) {
  // A file or a server that this machine lacks may be there on the workers.
  const isLocal = "syscall" in Object((error as Error | undefined)?.cause);
  parentPort!.postMessage(isLocal ? "" : messageOf(error));
}
