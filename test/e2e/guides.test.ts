import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Client } from "../../dist/client.js";
import { startCommand } from "../support/command.js";
import { blocksIn, guide, projectOf } from "../support/guides.js";
import { clusterForTest } from "../support/test-cluster.js";

test("the debugging guide's job fails as it shows, also on a cluster, and its fix works", async () => {
  const text = guide("debugging");
  const { cwd, shell } = projectOf(text);
  const [plain, , onCluster] = blocksIn(text, "sh");
  expect(await shell(plain)).toEqual({ status: 1, printed: expect.stringContaining(blocksIn(text)[0]) });
  const { clientEnv } = await clusterForTest({ workers: [1] });
  expect(await shell(onCluster, clientEnv)).toEqual({ status: 0, printed: expect.stringContaining(blocksIn(text)[0]) });

  const job = join(cwd, "dearest.ts");
  writeFileSync(job, readFileSync(job, "utf8").replace("Math.max(a, b)", "Math.max(a, b), -Infinity"));
  expect(await shell(plain)).toEqual({ status: 0, printed: expect.stringMatching(/^9$/m) });
});

test("the service guide's server makes one job of a repeated request, and its script scores two rows", async () => {
  const text = guide("service");
  const { cwd, env, shell } = projectOf(text);
  const { client, clientEnv } = await clusterForTest({ workers: [2] });
  const server = spawn(process.execPath, ["server.mjs"], { cwd, env: { ...env, ...clientEnv, PORT: "0" } });
  onTestFinished(() => server.kill());
  const [port] = /\d+/.exec(await once(server.stdout, "data"));
  const [put, get] = blocksIn(text, "sh")[0].replaceAll(":3000", `:${port}`).replaceAll("curl", "curl -s").split("\n");

  await shell(`${put}; ${put}`);
  const jobIds = [];
  for await (const { jobId } of client.jobs()) jobIds.push(jobId);
  expect(jobIds).toHaveLength(1);
  await client.wait(jobIds[0]);
  expect((await shell(get)).printed).toBe(blocksIn(text)[0]);

  const statusOf = async (name, body) =>
    (await fetch(`http://127.0.0.1:${port}/${name}`, { method: "PUT", body })).status;
  expect(await statusOf("october", '[{"hours":2}]')).toBe(409);
  for (const body of ["{", "5", "[]"]) expect(await statusOf("november", body)).toBe(400);

  expect(await shell("node score.mjs", clientEnv)).toEqual({ status: 0, printed: "yes\nno\n" });
});

test("the sizing guide's job spills as it shows, and saves the same model with the memory that it asks for", async () => {
  const text = guide("sizing");
  const { shell } = projectOf(text);
  const [small, large] = blocksIn(text, "sh");
  expect(await shell(small)).toEqual({ status: 0, printed: expect.stringContaining(blocksIn(text)[0]) });
  expect(await shell(large)).toEqual({ status: 0, printed: expect.not.stringContaining("Spilled") });
}, 180_000);

test("the team guide's second team gets its cores back, and cannot cancel the first one's job", async () => {
  const text = guide("teams");
  const { cwd, shell } = projectOf(text);
  const [setUp, submitCrawl, submitBids, cancel] = blocksIn(text, "sh");
  const [makeTokens, clusterWords] = setUp.trim().split("\nlockstep ");
  await shell(makeTokens);
  const cluster = startCommand(clusterWords.split(" "), { cwd, env: { XDG_STATE_HOME: cwd } });
  onTestFinished(async () => {
    cluster.child.kill();
    await cluster.ended;
  });
  const [, address, token] = await cluster.printed(/LOCKSTEP_ADDRESS=(\S+) LOCKSTEP_TOKEN=(\S+)\n/);
  const client = new Client({ address, token, tls: false });
  onTestFinished(() => client.close());
  const variables = { LOCKSTEP_ADDRESS: address, LOCKSTEP_TOKEN: token };
  const printedBy = async (commands) => (await shell(commands, variables)).printed;
  const containersOf = async (jobId) => (await client.status(jobId)).containers.length;

  variables.crawl = (await printedBy(`${submitCrawl}echo $crawl`)).trim().split("\n").at(-1);
  await expect.poll(() => containersOf(variables.crawl)).toBe(4);
  variables.bids = (await printedBy(`${submitBids}echo $bids`)).trim().split("\n").at(-1);
  const [reason, table] = blocksIn(text);
  await expect.poll(() => printedBy("lockstep jobs")).toContain(reason);
  const withoutCoreSeconds = (rows) => rows.replace(/\d+$/gm, "");
  await expect.poll(async () => withoutCoreSeconds(await printedBy("lockstep teams"))).toBe(withoutCoreSeconds(table));

  const { crawl, bids } = variables;
  expect(await printedBy(cancel)).toBe(`There is no job ${crawl}.\n${crawl} is cancelled.\n${bids} is cancelled.\n`);
});
