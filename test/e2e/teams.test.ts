import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { records } from "../../cluster/records.js";
import { keys } from "../../cluster/storage-layout.js";
import { lockstep } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { probeInMidJob, submitProbe } from "../support/probe.js";
import { scratch } from "../support/scratch.js";
import { clusterWithTeams, teamsFile, tokenOf } from "../support/teams.js";

const endless = () => jobWith("compute: () => waitWhile(() => true)");
const forAds = "Preempted for team ads, which needs its guaranteed cores.";

test("lent cores are taken back by shrinking the borrower, with no work lost and the same bits", async () => {
  const cluster = await clusterWithTeams({ search: { cores: 1 }, ads: { cores: 2 } }, { workers: [3] });
  const borrower = await probeInMidJob(cluster.as("search"), { minContainers: 1, priority: 9, holds: ["compute-7"] });
  const claim = await submitProbe(cluster.as("ads"), { containers: 2, holds: ["compute-1"] });
  await claim.until(({ reason }) => /borrowers are giving back/.test(reason));
  borrower.release("compute-5");
  await claim.until(({ supersteps }) => supersteps === 1);
  await borrower.until(({ reason }) => reason?.startsWith(`${forAds} It runs on 1 of its 3 containers.`));
  expect(await cluster.client.teams()).toMatchObject([
    { name: "ads", usedCores: 2, runningJobs: 1 },
    { name: "search", usedCores: 1, runningJobs: 1 },
  ]);
  claim.release("compute-1");
  borrower.release("compute-7");
  await Promise.all([claim.finished(), borrower.finished()]);
  expect(borrower.firstRepeated()).toBe(Infinity);
});

test("a borrower that cannot shrink is preempted, says for whom, and ends with the same bits", async () => {
  const cluster = await clusterWithTeams({ search: { cores: 1 }, ads: { cores: 2 } }, { workers: [3] });
  const borrower = await probeInMidJob(cluster.as("search"));
  const claim = await submitProbe(cluster.as("ads"), { containers: 1, holds: ["compute-1"] });
  await claim.until(({ reason }) => /borrowers are giving back/.test(reason));
  borrower.release("compute-5");
  await borrower.until(
    ({ reason }) => reason?.startsWith(forAds) && reason.includes("is guaranteed 1, so the job must borrow"),
  );
  claim.release("compute-1");
  await Promise.all([claim.finished(), borrower.finished()]);
});

test("limits are refused, commands and metrics show each team, and the log has a line for each act", async () => {
  const teams = { search: { cores: 1, maxCores: 1, maxJobs: 2, maxPriority: 3 }, ads: { cores: 1 } };
  const cluster = await clusterWithTeams(teams, { workers: [2], lease: "4s" });
  const search = cluster.as("search");
  const first = await search.client.submit(endless());
  await search.until(first.jobId, ({ state }) => state === "RUNNING");
  await expect(search.client.submit(endless(), { priority: 4 })).rejects.toMatchObject({ code: "forbidden" });
  await expect(search.client.submit(endless(), { containers: 2 })).rejects.toThrow("team search's ceiling is 1");
  const second = await search.client.submit(endless());
  await search.until(second.jobId, ({ reason }) => /Team search uses 1 core, and its ceiling is 1/.test(reason));
  await expect(search.client.submit(endless())).rejects.toMatchObject({ code: "too-large" });

  expect((await cluster.lockstep(["teams"])).stdout).toMatch(
    /^TEAM .*\nads +1 +none +0 +0 +0 +5000 +0\nsearch +1 +1 +1 +1 +1 +2 +\d+\n$/,
  );
  expect((await search.lockstep(["teams", "--json"])).json).toMatchObject([{ name: "search", pendingJobs: 1 }]);
  expect((await cluster.lockstep(["jobs", "--team", "search"])).stdout).toMatch(
    /TEAM .*\n.* search +PENDING.*\n.* search +RUNNING/,
  );
  const metrics = await (await fetch(new URL("/metrics", first.pageUrl))).text();
  for (const name of ["share_cores", "max_cores", "used_cores", "pending_jobs", "running_jobs"]) {
    expect(metrics).toContain(`lockstep_team_${name}{team="search"} 1\n`);
  }
  expect(metrics).toMatch(/lockstep_team_core_seconds_total\{team="search"\} [\d.]*[1-9]/);

  expect(await search.client.cancel(second.jobId)).toMatchObject({ team: "search", cancelledBy: "search" });
  await cluster.client.cancel(first.jobId);
  await cluster.logged(({ msg, jobId }) => msg === "The job has ended." && jobId === first.jobId);
  const acts = cluster.logs.filter(({ by }) => by).map(({ msg, by, code }) => [msg, by, code].join(" ").trim());
  expect(acts).toEqual([
    ...["Accepted the job. search", "Refused a call. search forbidden", "Refused a call. search too-large"],
    ...["Accepted the job. search", "Refused a call. search too-large"],
    ...["Asked to cancel the job. search", "Asked to cancel the job. operator"],
  ]);

  const [{ coreSeconds }] = await search.client.teams();
  const stored = () => records.usage.decode(readFileSync(join(cluster.storage, keys.usage))).coreSeconds[0].value;
  await expect.poll(stored).toBe(coreSeconds);
  await cluster.resourceManagers[0].restart();
  expect((await search.client.teams())[0].coreSeconds).toBe(coreSeconds);
  expect((await search.lockstep(["status", first.jobId])).stdout).toMatch(
    /team +search\nstate +CANCELLED\ncancelled by operator\n/,
  );
});

test("a token is rotated without a restart, and a bad file leaves the last good one in force", async () => {
  const cluster = await clusterWithTeams({ search: { cores: 1 } }, { workers: [1] });
  const [old, next] = [cluster.as("search"), cluster.as("search", "the-next-token-of-search")];
  async function change(name, content, line) {
    const from = cluster.logs.length;
    cluster.file.replace(name, content);
    return cluster.logged(({ msg }) => line.test(msg), from);
  }
  const { jobId } = await old.client.submit(endless());
  const watch = old.until(jobId, () => false).catch(({ code }) => code);
  await expect(next.client.status(jobId)).rejects.toMatchObject({ code: "unauthenticated" });
  await change("search.token", `${old.token} ${next.token}`, /in force/);
  expect([(await old.client.status(jobId)).team, (await next.client.status(jobId)).team]).toEqual(["search", "search"]);

  const { msg } = await change("teams.yaml", cluster.file.text.replace("cores: 1", "cores: many"), /still hold/);
  expect(msg).toContain('teams.yaml line 4: cores must be a whole number from 0 to 1000000, and is "many".');
  expect(await cluster.lockstep(["teams"])).toMatchObject({
    stdout: expect.stringMatching(/search +1/),
    stderr: `${msg}\n`,
  });
  expect((await next.lockstep(["teams"])).stderr).toBe("");

  await change("teams.yaml", cluster.file.text, /in force/);
  await change("search.token", next.token, /in force/);
  expect(await watch).toBe("unauthenticated");
  expect(await next.client.status(jobId)).toMatchObject({ epochs: 1, state: "RUNNING" });
});

test("a team's own file outside its storage is uploaded, and its output is fetched", async () => {
  const cluster = await clusterWithTeams({ ads: { storage: [scratch()] } }, { workers: [1] });
  const folder = scratch({ "line.csv": "x,y\n1,3\n2,5\n4,9\n" });
  const options = { inputs: [join(folder, "line.csv")], params: { label: "y" }, output: join(folder, "model") };
  expect(await cluster.as("ads").run("linear-regression", options)).toMatchObject({
    state: "SUCCEEDED",
    output: { folder: options.output },
  });
});

test("`lockstep cluster` refuses a bad teams' file by its line, before it starts anything", async () => {
  const file = teamsFile({ search: {} });
  file.replace("search.token", tokenOf("search").slice(0, 5));
  const { status, stderr } = await lockstep(["cluster", "--teams", file.path, "--data", scratch()]);
  expect([status, stderr]).toEqual([
    2,
    expect.stringMatching(/^\S+teams.yaml line 3: The token file \S+ must hold a secret.*\n$/),
  ]);
});
