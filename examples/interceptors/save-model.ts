// Saves the model after every so many supersteps, as snapshots/model-000010.json and so on:
//
//   lockstep run boosted-trees --input customers.csv --param label=churned --output churn \
//     --interceptor examples/interceptors/save-model.ts --interceptor-param every=10
//
// A job's output appears only when the job succeeds. With `folder`, a path on the workers, each snapshot is written
// there at once instead. A recovery may write one again, with the same bytes.
import { randomUUID } from "node:crypto";
import { mkdir, rename, writeFile } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { interceptor } from "lockstep";
import { z } from "zod";

/** Readers see the whole file or none of it. */
async function writeWhole(folder: string, name: string, text: string): Promise<void> {
  const partial = join(folder, `.${randomUUID()}`);
  await mkdir(folder, { recursive: true });
  await writeFile(partial, text);
  await rename(partial, join(folder, name));
}

export default interceptor({
  name: "save-model",
  params: z.object({
    every: z.int().min(1),
    folder: z.string().refine(isAbsolute, "give an absolute path").optional(),
  }),
  needs: ["model"],
  master: {
    async afterSuperstep(ctx) {
      const { every, folder } = ctx.params;
      const done = ctx.superstep + 1;
      const json = done % every === 0 ? ctx.modelJson() : undefined;
      if (json === undefined) return;
      const name = `model-${String(done).padStart(6, "0")}.json`;
      if (folder) await writeWhole(folder, name, json);
      else ctx.save(`snapshots/${name}`, json);
      ctx.count("snapshots");
    },
    afterJob(ctx) {
      if (!ctx.counters.snapshots)
        ctx.log.warn("No snapshot was saved: the job finished before one of an unfinished model was due.");
    },
  },
});
