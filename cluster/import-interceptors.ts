// Imports the interceptors of a job whose bundles have been laid out in a folder.
import { join } from "node:path";
import type { Interceptor } from "../engine/interceptors/definition.js";
import { importInterceptor } from "../engine/job.js";
import { bundleFile, interceptorFolder } from "./bundle-folder.js";

/** Adds to each its definition. They are imported one by one, in the job's order. */
export async function importInterceptors<Given extends { readonly file: string }>(
  jobFolder: string,
  interceptors: readonly Given[],
): Promise<(Given & { definition: Interceptor })[]> {
  const imported = [];
  for (const [at, given] of interceptors.entries()) {
    const path = join(interceptorFolder(jobFolder, at), bundleFile);
    imported.push({ ...given, definition: await importInterceptor(path, given.file) });
  }
  return imported;
}
