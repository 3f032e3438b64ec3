import { LockstepError } from "../../errors.js";
import { describeInput } from "../../input/describe.js";
import type { Job } from "../../job.js";
import { readModel } from "../../models/model-file.js";
import type { Builtin } from "../builtin.js";
import { figureTable } from "../text-table.js";
import { columnsFor } from "./columns.js";
import job, { type Params, type Result } from "./job.js";

export const builtin: Builtin = {
  job: job as Job,
  async check({ id }: Params, { input, files }) {
    const path = files.get("model");
    if (path === undefined) throw new LockstepError("invalid", "predict needs a model. Pass --file model=PATH.");
    columnsFor((await readModel(path)).inputs, await describeInput(input.files, input.options), id);
  },
  summarize: ({ model, rows }: Result) => figureTable({ model, rows }),
};
