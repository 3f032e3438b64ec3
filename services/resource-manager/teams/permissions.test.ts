import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { keys, uploadName } from "../../../cluster/storage-layout.js";
import { scratch } from "../../../test/support/scratch.js";
import { bundle, cancelled, onDisk } from "../jobs/fixtures.js";
import { Teams } from "./teams.js";

/** The team ads has been given its own lists, and search none. */
async function twoTeams(changes = {}) {
  const { storage, storageLocation, lead } = await onDisk();
  const rows = "a\n1\n";
  const data = scratch({
    "ads/rows.csv": rows,
    "ads-old/rows.csv": rows,
    "common/rows.csv": rows,
    "ads.token": "token",
  });
  const usual = { tokens: [], cores: 1, maxCores: 4, maxPriority: 2, maxJobs: 100 };
  const ads = {
    ...usual,
    name: "ads",
    secrets: ["ADS_KEY"],
    podTemplates: ["gpu"],
    storage: [join(data, "ads")],
    ...changes,
  };
  const teams = new Teams([ads, { ...usual, name: "search" }], [join(data, "ads.token")]);
  for (const team of ["ads", "search"]) await storage.write(keys.upload(uploadName(team, bundle)), "code");
  const pods = { settings: {}, template: async () => ({}) };
  const leader = lead({ teams: () => teams, pods });
  const outcome = (team, spec) =>
    leader.add(spec, "", team).then(
      () => "accepted",
      ({ code }) => code,
    );
  return { leader, data, storageLocation, outcome, ads, pods };
}

test("a team with lists reaches only what they name, and one without all that is not another's", async () => {
  const { data, outcome } = await twoTeams();
  symlinkSync(join(data, "common"), join(data, "ads/link"));
  const at = (path) => `${data}/${path}`;
  const cases = [
    [{ secrets: ["ADS_KEY"] }, "ads"],
    [{ secrets: ["OTHER"] }, "search"],
    [{ podTemplate: "gpu" }, "ads"],
    [{ podTemplate: "other" }, "search"],
    [{ inputs: [at("ads/rows.csv")] }, "ads"],
    [{ inputs: [at("ads-old/rows.csv")] }, "search"],
    [{ inputs: [at("ads/../common/rows.csv")] }, "search"],
    [{ inputs: [at("ads/link/rows.csv")] }, "search"],
    [{ inputs: [at("ads")] }, "neither"],
    [{ inputs: [at("*/rows.csv")] }, "neither"],
    [{ files: [{ name: "side", value: at("ads/rows.csv") }] }, "ads"],
    [{ tables: [{ name: "small", value: at("common/rows.csv") }] }, "search"],
    [{ inputs: [at("ads.token")] }, "neither"],
    [{ output: at("ads/out") }, "ads"],
    [{ output: at("common/out") }, "search"],
    [{ output: data, overwrite: true }, "neither"],
  ];
  for (const [spec, allowed] of cases) {
    const expected = ["ads", "search"].map((team) => (team === allowed ? "accepted" : "forbidden"));
    expect([await outcome("ads", spec), await outcome("search", spec)], JSON.stringify(spec)).toEqual(expected);
  }
  expect(await outcome("search", { inputs: [at("ads/missing.csv")] })).toBe("forbidden");
  expect(await outcome("", { secrets: ["ADS_KEY"], inputs: [at("ads")], priority: 99 })).toBe("accepted");
});

test("no team reads the cluster's storage by its path, but each reads its own jobs' output and uploads", async () => {
  const { leader, storageLocation, outcome } = await twoTeams();
  const jobId = await leader.add({}, "", "ads");
  await leader.succeed(jobId, { "master.jsonl": '{"a":1}\n' });
  for (const team of ["ads", "search"])
    expect(await outcome(team, { inputs: [join(storageLocation, keys.output(jobId))] })).toBe("forbidden");
  const upload = await leader.uploads.store([{ chunk: Buffer.from("a\n1\n") }], "ads");
  const inputs = [`job:${jobId}`, `upload://${upload}/rows.csv`];
  const reader = await leader.add({ inputs }, "", "ads");
  await leader.end(reader, cancelled);
  expect(await leader.resume({ jobId: reader, requestId: "", env: [] })).toMatchObject({ team: "ads" });
});

test("a job that has waited, or is resumed, is held to the rights that its team has then", async () => {
  const { leader, data, ads } = await twoTeams();
  const inputs = [join(data, "ads/rows.csv")];
  const first = await leader.add({}, "", "ads");
  const [waiting, stopped] = [
    await leader.add({ inputs, after: [first] }, "", "ads"),
    await leader.add({ inputs }, "", "ads"),
  ];
  await leader.end(stopped, cancelled);
  ads.storage = [];
  const job = await leader.jobs.find(waiting);
  await leader.succeed(first);
  await job.ended;
  expect(job.status().error).toBe(`Team ads may not use ${inputs[0]}. It has been given none.`);
  await expect(leader.resume({ jobId: stopped, requestId: "", env: [] }, "ads")).rejects.toMatchObject({
    code: "forbidden",
  });
});

test("a priority and a size past the team's limits are refused", async () => {
  const { outcome } = await twoTeams();
  const commands = (group) => ({
    bundle: undefined,
    commands: { groups: [{ name: "a", command: ["true"], ...group }] },
  });
  const cases = [
    [{ priority: 2 }, "accepted"],
    [{ priority: 3 }, "forbidden"],
    [{ ...commands({ priority: 2 }), priority: 1 }, "forbidden"],
    [{ containers: 5 }, "too-large"],
    [{ containers: 5, minContainers: 4 }, "accepted"],
    [{ containers: 5, partitions: 4 }, "accepted"],
    [commands({ instances: 3, cores: 2 }), "too-large"],
  ];
  for (const [spec, expected] of cases) expect(await outcome("ads", spec), JSON.stringify(spec)).toBe(expected);
});

test("a team that may not use the default Pod template gets its own", async () => {
  const { leader, pods } = await twoTeams();
  pods.settings.defaultTemplate = "usual";
  const templateOf = async (team) =>
    (await leader.jobs.find(await leader.add({}, "", team))).submission.spec.podTemplate;
  expect([await templateOf("ads"), await templateOf("search")]).toEqual(["gpu", "usual"]);
});

test("submissions that come together do not pass maxJobs, and a repeated one is still answered", async () => {
  const { leader, outcome } = await twoTeams({ maxJobs: 3 });
  const first = await leader.add({}, "nightly", "ads");
  const outcomes = await Promise.all(Array.from({ length: 6 }, () => outcome("ads", {})));
  expect(outcomes.sort()).toEqual(["accepted", "accepted", ...Array(4).fill("too-large")]);
  expect([await leader.add({}, "nightly", "ads"), await outcome("search", {})]).toEqual([first, "accepted"]);
  await leader.end(first, cancelled);
  expect(await outcome("ads", {})).toBe("accepted");
});

test("a conflict names no job of another team", async () => {
  const { leader, data } = await twoTeams({ storage: undefined });
  const writer = await leader.add({ output: join(data, "out/a") }, "", "ads");
  await expect(leader.add({ output: join(data, "out/a/b") }, "", "ads")).rejects.toThrow(`Job ${writer} is writing to`);
  await expect(leader.add({ output: join(data, "out"), overwrite: true }, "", "search")).rejects.toThrow(
    `${join(data, "out")} is in use.`,
  );
  await leader.succeed(writer, { "master.jsonl": '{"a":1}\n' });
  await leader.add({ inputs: [`job:${writer}`] });
  await expect(leader.removal.delete(writer, "ads")).rejects.toThrow("is needed by a job of the operator's.");
});
