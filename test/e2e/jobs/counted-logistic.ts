// The built-in `logistic-regression`, with a counter for each thread that computes.
import { threadId } from "node:worker_threads";
import job from "../../../library/models/logistic-regression.js";

export default {
  ...job,
  compute(data, model, ctx) {
    ctx.count(`thread ${process.pid} ${threadId}`);
    return job.compute(data, model, ctx);
  },
};
