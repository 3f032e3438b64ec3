// From raw events to a Parquet file of scores, as three jobs that are submitted at once. The cluster runs each when its
// input is there, so this program need not stay.
//
//   node examples/pipeline/submit.js events.csv scores
import { fileURLToPath } from "node:url";
import { Client } from "lockstep/client";

const [events, output] = process.argv.slice(2);
const client = new Client();

const features = await client.submit(fileURLToPath(new URL("features.ts", import.meta.url)), {
  inputs: [events],
  partitionBy: "user",
});
const trees = await client.submit("boosted-trees", {
  inputs: [`job:${features.jobId}`],
  params: { label: "churned", exclude: ["user"] },
});
const scores = await client.submit("predict", {
  inputs: [`job:${features.jobId}`],
  files: { model: `job:${trees.jobId}` },
  params: { keep: ["user"] },
  output,
  outputFormat: "parquet",
});

console.log(scores.jobId);
client.close();
