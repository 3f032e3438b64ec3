// Imports that take a tenth of a second together, made by a pooled container that has nothing else to do yet.
import { builtinNames, loadBuiltin } from "../../library/registry.js";

/** The built-in jobs, and the readers of the usual input formats. It stops between two imports once `signal` aborts. */
export async function preloadBuiltins(signal: AbortSignal): Promise<void> {
  const imports = [
    ...builtinNames.map((name) => () => loadBuiltin(name)),
    () => import("../../io/input/formats/parquet/reader.js"),
    () => import("../../io/input/formats/csv/reader.js"),
  ];
  for (const load of imports) {
    // The job that needs an import reports its failure.
    if (!signal.aborted) await load().catch(() => undefined);
  }
}
