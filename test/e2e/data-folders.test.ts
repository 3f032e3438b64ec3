// Where `cluster` and `run` keep their data, who can read it, and what is left of it.
import { chmodSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { Client } from "../../dist/client.js";
import { lockstep, startCommand } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { freePort } from "../support/ports.js";
import { createProbe, probeJob } from "../support/probe.js";
import { descendantsOf, signal } from "../support/processes.js";
import { lacksRedis, startRedis } from "../support/redis.js";
import { scratch } from "../support/scratch.js";
import { teamsFile, tokenOf } from "../support/teams.js";

async function startCluster(flags, env) {
  const command = startCommand(["cluster", "--cores", 1, "--json", ...flags], { env });
  const stop = () => (command.child.kill("SIGINT"), command.ended);
  onTestFinished(stop);
  const ready = JSON.parse((await command.printed(/^\{"address.*\n/))[0]);
  const client = new Client({ address: ready.address, token: ready.token });
  onTestFinished(() => client.close());
  return { ...ready, client, stop };
}

async function redisForTest() {
  const redis = await startRedis();
  onTestFinished(() => redis.stop());
  return redis;
}

/** The files below `folder` that a user who is not their owner can reach and read. */
const readableByOthers = (folder) =>
  readdirSync(folder).flatMap((name) => {
    const found = statSync(join(folder, name));
    if (found.isDirectory()) return found.mode & 0o011 ? readableByOthers(join(folder, name)) : [];
    return found.isFile() && found.mode & 0o044 ? [name] : [];
  });

test("`cluster` keeps its jobs in the state folder, and a second one takes the next folder", async () => {
  const env = { HOME: scratch(), XDG_STATE_HOME: "" };
  const [first, second] = [await startCluster([], env), await startCluster([], env)];
  const state = join(env.HOME, ".local/state/lockstep");
  expect([first.data, second.data]).toEqual([join(state, "cluster-1"), join(state, "cluster-2")]);
  const { jobId } = await first.client.submit(jobWith(""), { partitions: 1 });
  await first.stop();
  const again = await startCluster([], env);
  expect(await again.client.wait(jobId)).toMatchObject({ state: "SUCCEEDED", result: 3 });
  expect(readableByOthers(env.HOME)).toEqual([]);
});

test("in a folder with the user's files, only the cluster's own are closed", async () => {
  const data = scratch({ "notes.txt": "" });
  chmodSync(data, 0o755);
  chmodSync(join(data, "notes.txt"), 0o644);
  const { client } = await startCluster(["--data", data]);
  await client.wait((await client.submit(jobWith(""), { partitions: 1, env: { MODE: "private" } })).jobId);
  expect([statSync(data).mode & 0o777, readableByOthers(data)]).toEqual([0o755, ["notes.txt"]]);
});

describe.skipIf(lacksRedis())("with Redis", () => {
  test("an open --data is closed, and a second `cluster` on it is refused whatever its flags", async () => {
    const parent = scratch({ [`${"long".repeat(40)}/storage/lockstep-storage`]: "" });
    const data = join(parent, "long".repeat(40));
    chmodSync(data, 0o755);
    const { url } = await redisForTest();
    await startCluster(["--data", data, "--redis", url]);
    expect(statSync(data).mode & 0o777).toBe(0o700);
    const record = readFileSync(join(data, "cluster.json"), "utf8");
    for (const flags of [[], ["--port", await freePort()], ["--port", await freePort(), "--redis", url]]) {
      expect(await lockstep(["cluster", "--data", data, ...flags])).toMatchObject({
        status: 2,
        stderr: `Another cluster is running on ${data}. Stop it first, or give this one another --data folder.\n`,
      });
    }
    expect(readFileSync(join(data, "cluster.json"), "utf8")).toBe(record);
  });

  async function runInMidJob() {
    const [redis, temporary, probe] = [await redisForTest(), scratch(), createProbe({ holds: ["compute-5"] })];
    const flags = ["--containers", 1, "--partitions", 6, "--output", probe.output, "--param", `folder=${probe.folder}`];
    const run = startCommand(["run", probeJob, ...flags, "--redis", redis.url, "--json"], {
      env: { TMPDIR: temporary },
    });
    onTestFinished(() => void run.child.kill("SIGKILL"));
    await probe.entered("compute", ({ superstep }) => superstep === 5);
    return { redis, temporary, probe, run, keys: () => redis.command("KEYS", "*") };
  }

  test("a `run` that is killed with all its children leaves no folder and no key", async () => {
    const { temporary, run, keys } = await runInMidJob();
    expect(readdirSync(temporary)).toHaveLength(1);
    if (process.platform === "linux") expect(readFileSync(`/proc/${run.pid}/cmdline`, "utf8")).not.toContain("redis:");
    for (const pid of [run.pid, ...descendantsOf(run.pid)]) signal(pid, "SIGKILL");
    await expect.poll(async () => [readdirSync(temporary), await keys()]).toEqual([[], []]);
  });

  test("the keys of a `run` expire together, and one that sleeps until then still finishes its job", async () => {
    const { redis, temporary, probe, run, keys } = await runInMidJob();
    signal(run.pid, "SIGSTOP");
    const script = `local ends = {} for i, key in ipairs(redis.call("KEYS", "*")) do ends[i] = redis.call("EXPIRETIME", key) end return ends`;
    const ends = await redis.command("EVAL", script, 0);
    expect(new Set(ends).size).toBe(1);
    expect(ends[0]).toBeGreaterThan(Date.now() / 1000);
    await redis.command("FLUSHALL");
    // Another run looks for abandoned folders meanwhile.
    expect((await lockstep(["run", jobWith(""), "--containers", 1], { env: { TMPDIR: temporary } })).status).toBe(0);
    signal(run.pid, "SIGCONT");
    probe.release("compute-5");
    await probe.expectFaultFreeBits((await run.ended).json);
    expect([readdirSync(temporary), await keys()]).toEqual([[], []]);
  });
});

test("a team reaches nothing that the cluster keeps in its data folder", async () => {
  const { address, data } = await startCluster(["--data", scratch(), "--teams", teamsFile({ ads: {} }).path]);
  const client = new Client({ address, token: tokenOf("ads") });
  onTestFinished(() => client.close());
  // These paths do not exist here, so the client passes them on.
  for (const name of ["cluster.json.partial", "store/none", "workers/none"]) {
    await expect(client.submit("k-means", { inputs: [join(data, name)], params: { k: 1 } })).rejects.toMatchObject({
      code: "forbidden",
    });
  }
});
