// Provokes each error that docs/guides/errors.md quotes.
import { join } from "node:path";
import { expect, test } from "vitest";
import { blocksIn, guide, projectOf, withoutIds } from "../support/guides.js";
import { freePorts } from "../support/ports.js";
import { clusterWithTeams, tokenOf } from "../support/teams.js";

const sections = guide("errors").split("\n### ").slice(1);
const quotes = new Map(sections.map((section) => [section.split("\n")[0], blocksIn(section)[0]]));

const job = (members) => `import { iterative } from "lockstep";
  const plain = { init: () => ({ model: 0 }), compute: () => 1, combine: (a) => a, update: () => ({ model: 0 }) };
  export default iterative({ ...plain, ${members} });`;

const files = {
  "sales.csv": "item,price\npen,2\nink,9\n",
  "typo.csv": "item,price\npen,2\nink,soon\n",
  "blank.csv": "item,price\npen,2\nink,\n",
  "dates.csv": "day,price\n01/02/24,1\n03/04/24,2\n",
  "scores/old.csv": "",
  "endless.ts": job(""),
  "resize.ts": `import "sharp";`,
  "words.ts": `import { readFileSync } from "node:fs"; ${job(`load: () => readFileSync(__dirname + "/words.txt")`)}`,
  "prices.ts": job(`load: (partition) => partition.columns(["price"])`),
  "throws.ts": job(`compute() { throw new Error("The server is busy."); }`),
  "point.ts": job("compute: () => new (class Point {})()"),
  "unawaited.ts": job("compute(_, __, ctx) { setTimeout(() => ctx.write(1)); }, update: () => ({ result: 0 })"),
  "hangs.ts": job("compute: () => new Promise((resolve) => setTimeout(resolve, 1e6))"),
  "grows.ts": job("compute() { for (const all = []; ; ) all.push(new Uint8Array(1e7).fill(1)); }"),
  "exits.ts": job("compute: () => process.exit(3)"),
  "rows.ts": `import { map } from "lockstep"; import { z } from "zod";
    export default map({ row: z.object({ price: z.number() }), each: (row) => row });`,
};

const run = (words) => `lockstep run ${words} --partitions 1`;

/** For each heading, the commands and their exit status. */
const withoutCluster = [
  ["A column is not found", run("boosted-trees --input sales.csv --param label=cost"), 2],
  ["The output folder is not empty", run("endless.ts --output scores"), 2],
  ["A package is not found", run("resize.ts"), 2],
  ["The job reads a file beside itself", run("words.ts"), 2],
  ["The address is not set", "lockstep jobs", 2],
  ["A cell is not a number", run("prices.ts --input typo.csv"), 1],
  ["A value is missing", run("prices.ts --input blank.csv"), 1],
  ["The file can be read in two ways", run("linear-regression --input dates.csv --param label=price"), 1],
  ["Your code throws", run("throws.ts"), 1],
  ["Something is not a value", run("point.ts"), 1],
  ["An `await` is missing", run("unawaited.ts"), 1],
  ["A row of a `map` job fails", run("rows.ts --input typo.csv"), 1],
  ["The job does not end", run("endless.ts --max-supersteps 3"), 1],
  ["A superstep takes too long", run("hangs.ts --superstep-timeout 1s"), 1],
  ["A container runs out of memory", run("grows.ts --memory 256Mi"), 1],
  ["A container keeps exiting", run("exits.ts"), 1],
  ["A secret is missing", run("endless.ts --secret DB_PASSWORD"), 1],
];

const submit = "lockstep submit endless.ts";
const onCluster = [
  ["The cluster does not answer", "LOCKSTEP_ADDRESS=127.0.0.1:$FREE_PORT lockstep jobs", 2],
  ["The token is wrong", "LOCKSTEP_TOKEN=that-of-another-cluster lockstep jobs", 2],
  ["The job is not found", "lockstep status job-48465aa6ff45ec50", 2],
  ["The request id is taken", `${submit} --threads 16 --request-id night; ${submit} --request-id night`, 2],
  ["The job is too large for its team", `LOCKSTEP_TOKEN=${tokenOf("ads")} ${submit} --containers 4`, 2],
  [
    "An earlier job of the chain has ended badly",
    `first=$(${submit} --threads 16); next=$(${submit} --after $first); lockstep cancel $first; lockstep watch $next`,
    1,
  ],
];

const waits = [
  ["The cluster has too few free cores", "--containers 4"],
  ["No worker is large enough", "--threads 16"],
];

function expectQuoted(heading, { status, printed }, wantedStatus) {
  expect(withoutIds(printed)).toContain(withoutIds(quotes.get(heading)));
  expect(status, heading).toBe(wantedStatus);
}

test("every error of the guide has a case here", () => {
  const headings = [...withoutCluster, ...onCluster, ...waits].map(([heading]) => heading);
  expect(headings.toSorted()).toEqual([...quotes.keys()].toSorted());
});

test.each(withoutCluster)("the guide quotes the error for: %s", async (heading, commands, status) => {
  expectQuoted(heading, await projectOf("", files).shell(commands), status);
});

test("the guide quotes a cluster's refusals, and its reasons for a wait", async () => {
  const cluster = await clusterWithTeams({ ads: { maxCores: 3 } }, { workers: [4] });
  const { cwd, shell } = projectOf("", files);
  const variables = { ...cluster.clientEnv, FREE_PORT: (await freePorts(1))[0] };
  const busy = await cluster.client.submit(join(cwd, "hangs.ts"), { containers: 1 });
  await cluster.until(busy.jobId, ({ containers }) => containers?.length === 1);
  for (const [heading, flags] of waits) {
    const jobId = (await shell(`${submit} ${flags} 2>/dev/null`, variables)).printed.trim();
    await expect.poll(async () => (await cluster.client.status(jobId)).reason).toBe(quotes.get(heading).trim());
    await cluster.client.cancel(jobId);
  }
  for (const [heading, commands, status] of onCluster) expectQuoted(heading, await shell(commands, variables), status);
});
