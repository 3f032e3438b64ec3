import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { clusterOf, GiB, options } from "./fixtures.js";

const forAds = "team ads, which needs its guaranteed cores";
const halves = { search: [4], ads: [4] };

describe("idle cores are lent, and taken back", () => {
  test("by shrinking a job that can shrink, in one go for all that wait", () => {
    const cluster = clusterOf({ a: 8 }, halves);
    cluster.submit("wide", 8, { minimum: 1, team: "search", priority: 9 });
    expect(cluster.coresOf("search")).toBe(8);
    for (let n = 0; n < 6; n++) cluster.submit(`small-${n}`, 1, { team: "ads" });
    expect(cluster.reclaimed("wide")).toEqual(Array(4).fill(forAds));
    expect(cluster.reason("small-3")).toBe("Waiting for 1 container (1 core), which borrowers are giving back.");
    cluster.replace("wide");
    expect([cluster.coresOf("search"), cluster.coresOf("ads")]).toEqual([4, 4]);
    expect(cluster.reason("wide")).toBe(`Preempted for ${forAds}. It runs on 4 of its 8 containers.`);
    expect(cluster.reason("small-4")).toBe(
      "Waiting for 1 container (1 core). Team ads uses 4 cores and is guaranteed 4, so the job must borrow. Free now: 0 cores.",
    );
    for (let n = 0; n < 6; n++) cluster.end(`small-${n}`);
    expect([cluster.coresOf("search"), cluster.reason("wide")]).toEqual([8, ""]);
  });

  test("by stopping the last in the queue, if none can shrink", () => {
    const cluster = clusterOf({ a: 8 }, halves);
    for (const jobId of ["first", "second"]) cluster.submit(jobId, 4, { team: "search" });
    cluster.submit("claim", 2, { team: "ads" });
    cluster.live(500);
    expect(["first", "second", "claim"].map((jobId) => cluster.workersOf(jobId).length)).toEqual([4, 0, 2]);
    expect(cluster.reason("second")).toMatch(new RegExp(`^Preempted for ${forAds}. Waiting for 4 containers`));
  });

  test("for a running job to grow within its guarantee", () => {
    const cluster = clusterOf({ a: 8 }, halves);
    cluster.submit("borrower", 7, { minimum: 1, team: "search" });
    cluster.submit("grows", 8, { minimum: 1, team: "ads" });
    cluster.live(500);
    expect([cluster.coresOf("search"), cluster.coresOf("ads")]).toEqual([4, 4]);
  });

  test("once, also if a job of the team that must borrow is ahead in its queue", () => {
    const cluster = clusterOf({ a: 6 }, { search: [3], ads: [2] });
    cluster.submit("borrower", 5, { team: "search" });
    cluster.submit("large", 6, { team: "ads" });
    cluster.submit("grows", 2, { minimum: 1, team: "ads" });
    cluster.live(options.overtakeMs / 2);
    expect([cluster.workersOf("grows").length, cluster.workersOf("borrower").length]).toEqual([2, 0]);
  });

  test("from one worker, where a large container needs that", () => {
    const cluster = clusterOf({ a: 4, b: 4 }, halves);
    for (let n = 0; n < 8; n++) cluster.submit(`small-${n}`, 1, { team: "search" });
    cluster.submit("large", 1, { cores: 4, team: "ads" });
    cluster.live(500);
    expect([cluster.coresOf("search"), cluster.coresOf("ads")]).toEqual([4, 4]);
  });

  test("together with the team's own lower priorities, if neither is enough", () => {
    const cluster = clusterOf({ a: 8 }, halves);
    cluster.submit("low", 2, { team: "ads" });
    cluster.submit("borrower", 6, { minimum: 1, team: "search" });
    cluster.submit("urgent", 4, { team: "ads", priority: 1 });
    cluster.live(500);
    expect(["low", "borrower", "urgent"].map((jobId) => cluster.workersOf(jobId).length)).toEqual([0, 4, 4]);
  });

  test("and evened out between borrowers, but only by shrinking", () => {
    const cluster = clusterOf({ a: 6 }, { search: [0], ads: [0] });
    cluster.submit("elastic", 6, { minimum: 2, team: "search" });
    for (let n = 0; n < 6; n++) cluster.submit(`small-${n}`, 1, { team: "ads" });
    cluster.live(20_000);
    expect([cluster.coresOf("search"), cluster.coresOf("ads")]).toEqual([3, 3]);
  });
});

test("a core is not lent just before a guaranteed job takes it back, which stands behind one that must borrow", () => {
  const cluster = clusterOf({ a: 4 }, { search: [2], ads: [2] });
  for (const team of ["ads", "search"]) cluster.submit(team, 2, { team });
  cluster.submit("borrower", 1, { team: "search" });
  cluster.pass(options.overtakeMs);
  cluster.submit("large", 4, { team: "ads" });
  cluster.submit("small", 2, { team: "ads" });
  cluster.end("ads");
  expect([cluster.workersOf("small").length, cluster.workersOf("borrower").length]).toEqual([2, 0]);
});

test("no priority takes anything from another team's guarantee", () => {
  const cluster = clusterOf({ a: 8 }, halves);
  cluster.submit("modest", 4, { minimum: 1, team: "search", priority: -5 });
  cluster.submit("greedy", 6, { team: "ads", priority: 100 });
  cluster.submit("operator", 6, { priority: 100 });
  cluster.live(3 * options.overtakeMs);
  expect(cluster.workersOf("modest")).toHaveLength(4);
  // Nothing is kept for a job that must wait for another team's guarantee.
  cluster.submit("later", 4, { team: "ads" });
  expect(cluster.workersOf("later")).toHaveLength(4);
});

test("guarantees are cut in proportion while the workers are too few", () => {
  const cluster = clusterOf({ a: 6 }, { search: [8], ads: [4] });
  for (const team of ["search", "ads"]) cluster.submit(team, 12, { minimum: 1, team });
  cluster.live(500);
  expect([cluster.coresOf("search"), cluster.coresOf("ads")]).toEqual([4, 2]);
});

describe("a ceiling", () => {
  test("holds on an idle cluster, and gives way to a higher priority of its team", () => {
    const cluster = clusterOf({ a: 8 }, { ads: [1, 3] });
    cluster.submit("elastic", 8, { minimum: 1, team: "ads" });
    cluster.submit("next", 1, { team: "ads" });
    expect(cluster.reason("next")).toBe(
      "Waiting for 1 container (1 core). Team ads uses 3 cores, and its ceiling is 3.",
    );
    cluster.submit("urgent", 2, { team: "ads", priority: 1 });
    expect(cluster.coresOf("ads")).toBe(3);
    cluster.live(500);
    expect([cluster.coresOf("ads"), cluster.workersOf("urgent").length]).toEqual([3, 2]);
  });

  test("that is lowered takes cores back, and holds up only the jobs that it cannot hold", () => {
    const cluster = clusterOf({ a: 8 }, { ads: [1] });
    cluster.submit("large", 6, { team: "ads" });
    cluster.setQuotas({ ads: [1, 2] });
    cluster.live(2 * options.overtakeMs);
    cluster.submit("small", 2, { team: "ads" });
    expect(cluster.reason("large")).toContain("more than team ads's ceiling of 2 cores.");
    expect([cluster.coresOf("ads"), cluster.workersOf("small").length]).toEqual([2, 2]);
  });
});

/** Each team of `streams` keeps eight such jobs unfinished, which run for a second. Says whether `jobId` has started in time. */
function startsAmid(cluster, streams, jobId, submit, withinMs) {
  const startedAtMs = new Map();
  let count = 0;
  for (let round = 0; round * 250 < withinMs; round++) {
    for (const stream of streams) {
      const own = [...cluster.demands.keys()].filter((id) => id.startsWith(stream.team));
      for (let more = Math.min(8 - own.length, 1 + (round % 3)); more > 0; more--)
        cluster.submit(`${stream.team}-${count++}`, 1, stream);
    }
    if (round === 8) submit();
    cluster.live(250);
    if (cluster.workersOf(jobId).length > 0) return true;
    for (const id of cluster.demands.keys()) {
      if (cluster.workersOf(id).length > 0 && !startedAtMs.has(id)) startedAtMs.set(id, cluster.nowMs);
      if (id !== "long" && cluster.nowMs - startedAtMs.get(id) >= 1_000) cluster.end(id);
    }
  }
  return false;
}

describe("no stream of small jobs holds off", () => {
  const withinMs = 5 * options.overtakeMs;

  test("a gang that must borrow", () => {
    const cluster = clusterOf({ a: 8 }, { search: [2], ads: [2] });
    const submit = () => cluster.submit("large", 6, { team: "ads" });
    expect(startsAmid(cluster, [{ team: "search" }, { team: "ads" }], "large", submit, withinMs)).toBe(true);
  });

  test("a job of a team without a guarantee", () => {
    const cluster = clusterOf({ a: 4 }, { search: [2], ads: [0] });
    const submit = () => cluster.submit("large", 2, { team: "ads" });
    expect(startsAmid(cluster, [{ team: "search" }], "large", submit, withinMs)).toBe(true);
  });

  test("a large container, by leaving no worker empty", () => {
    const cluster = clusterOf({ a: 4, b: 4 }, { search: [4, 4], ads: [4] });
    const submit = () => cluster.submit("large", 1, { cores: 4, team: "ads" });
    expect(startsAmid(cluster, [{ team: "search" }], "large", submit, withinMs)).toBe(true);
  });

  test("a large container that must borrow, by leaving no worker empty", () => {
    const cluster = clusterOf({ a: 4, b: 4 }, { search: [4, 4], ads: [0] });
    const submit = () => cluster.submit("large", 1, { cores: 4, team: "ads" });
    expect(startsAmid(cluster, [{ team: "search" }], "large", submit, withinMs)).toBe(true);
  });

  test("a lower priority, behind an older gang that needs another team's guarantee", () => {
    const cluster = clusterOf({ a: 4 }, { search: [2], ads: [2] }, { windowJobs: 2 });
    cluster.submit("long", 2, { team: "search" });
    const submit = () => ["gang", "low"].forEach((jobId, at) => cluster.submit(jobId, 3 - 2 * at, { team: "ads" }));
    expect(startsAmid(cluster, [{ team: "ads", priority: 1 }], "low", submit, 2 * withinMs)).toBe(true);
  });

  test("a gang under their own ceiling", () => {
    const cluster = clusterOf({ a: 8 }, { ads: [1, 4] });
    const submit = () => cluster.submit("large", 4, { team: "ads" });
    expect(startsAmid(cluster, [{ team: "ads" }], "large", submit, withinMs)).toBe(true);
  });

  test("a lower priority of their own team, though it does on a cluster without teams", () => {
    for (const team of ["ads", ""]) {
      const cluster = clusterOf({ a: 2 }, { ads: [2] }, { windowJobs: 2 });
      const submit = () => cluster.submit("low", 1, { team });
      const stream = { team, priority: 1 };
      expect(startsAmid(cluster, [stream], "low", submit, 2 * withinMs)).toBe(team !== "");
    }
  });
});

test("a wait for a loan does not leave the team's own guarantee unused", () => {
  const cluster = clusterOf({ a: 8 }, { search: [2], ads: [2] });
  cluster.submit("long", 4, { team: "search" });
  cluster.submit("large", 6, { team: "ads" });
  cluster.live(2 * options.overtakeMs);
  for (const jobId of ["within", "beyond"]) cluster.submit(jobId, 2, { team: "ads" });
  expect(cluster.workersOf("within")).toHaveLength(2);
  expect(cluster.reason("beyond")).toContain("Idle cores are being kept for a job that has waited longer.");
});

test("a wait for memory keeps no other team from its guarantee", () => {
  const cluster = clusterOf({ a: 8 }, halves);
  cluster.submit("long", 1, { memoryBytes: 2 * GiB, team: "search" });
  cluster.submit("heavy", 1, { memoryBytes: 7 * GiB, team: "ads" });
  cluster.live(2 * options.overtakeMs);
  cluster.submit("later", 1, { memoryBytes: GiB, team: "search" });
  expect(cluster.workersOf("later")).toEqual(["a"]);
});

test("lending goes on while only guaranteed jobs are in a large container's way", () => {
  const cluster = clusterOf({ a: 8, b: 8 }, { search: [4], ads: [0] });
  for (const jobId of ["first", "second"]) cluster.submit(jobId, 1, { team: "search" });
  cluster.submit("large", 1, { cores: 8, team: "ads" });
  cluster.live(2 * options.overtakeMs);
  cluster.submit("loan", 8, { minimum: 1 });
  expect(cluster.workersOf("loan")).toEqual(Array(7).fill("b"));
});

describe("after any history", () => {
  const between = (min, max) => fc.integer({ min, max });
  const teams = ["search", "ads", "maps", ""];
  const quota = fc.tuple(between(0, 4), between(0, 6)).map(([cores, more]) => [cores, Math.max(cores + more, 1)]);
  const job = fc.record({
    team: fc.constantFrom(...teams),
    least: between(1, 4),
    extra: between(0, 4),
    cores: between(1, 2),
    priority: between(0, 2),
    isRigid: between(0, 3).map((draw) => draw === 0),
  });
  const action = fc.oneof({ weight: 3, arbitrary: job }, fc.nat(20), fc.constantFrom("c", "d"));
  const history = [
    fc.record({ search: quota, ads: quota, maps: quota }),
    fc.array(action, { maxLength: 24, size: "max" }),
  ] as const;
  const settings = { seed: 18, numRuns: 120 };

  /** An action submits a job, ends one, or loses a worker. Returns the cluster, and each job's least cores. */
  function play(quotas, actions, changeJob = (each) => each) {
    const cluster = clusterOf({ a: 4, b: 4, c: 2, d: 4 }, quotas, { windowJobs: 2 });
    const gangs = new Map();
    actions.forEach((each, index) => {
      if (typeof each === "string") cluster.lose(each);
      else if (typeof each === "number") cluster.end([...cluster.demands.keys()][each % cluster.demands.size]);
      else {
        const { team, least, extra, cores, priority, isRigid } = changeJob(each);
        if (least * cores > (quotas[team]?.[1] ?? Infinity)) return;
        gangs.set(`job-${index}`, least * cores);
        if (isRigid) cluster.submitRigid(`job-${index}`, Array(least).fill(cores), priority, team);
        else cluster.submit(`job-${index}`, least + extra, { minimum: least, cores, priority, team });
      }
      cluster.live(250);
    });
    return { cluster, gangs };
  }

  test("no team has been over its ceiling, and no reason has named another team's job", () => {
    fc.assert(
      fc.property(...history, (quotas, actions) => {
        const { cluster } = play(quotas, actions);
        const strangers = cluster.effects.flatMap(({ jobId, allocation }) => {
          const named = JSON.stringify(allocation ?? "").match(/job-\d+/g) ?? [];
          return named.filter((other) => cluster.teams.get(other) !== cluster.teams.get(jobId));
        });
        expect(strangers).toEqual([]);
        for (const [team, [, maxCores]] of Object.entries(quotas))
          expect(cluster.mostCores.get(team) ?? 0).toBeLessThanOrEqual(maxCores);
      }),
      settings,
    );
  });

  test("the cluster comes to rest, with each team's first waiting job beyond its share", () => {
    fc.assert(
      fc.property(...history, (quotas, actions) => {
        const { cluster, gangs } = play(quotas, actions, (each) => ({ ...each, cores: 1, isRigid: false }));
        cluster.live(3 * options.overtakeMs);
        const before = cluster.effects.length;
        cluster.live(options.overtakeMs);
        expect(cluster.effects.slice(before)).toEqual([]);
        for (const team of Object.keys(quotas)) {
          const unused = cluster.scheduler.teams.get(team).share - cluster.coresOf(team);
          const waiting = [...cluster.demands.keys()].filter(
            (id) => cluster.teams.get(id) === team && cluster.workersOf(id).length === 0,
          );
          const unmet = waiting.filter((id) => gangs.get(id) <= unused && !cluster.reason(id).includes("behind"));
          expect(unmet).toEqual([]);
        }
      }),
      settings,
    );
  });

  test("every job ends, also one that needs its whole gang for that", () => {
    fc.assert(
      fc.property(...history, (quotas, actions) => {
        const { cluster, gangs } = play(quotas, actions);
        for (const worker of "cd") cluster.lose(worker);
        for (let rounds = 60 * gangs.size; rounds > 0 && cluster.demands.size > 0; rounds--) {
          cluster.live(250);
          for (const [jobId, { minimum, isRigid }] of cluster.demands) {
            const held = cluster.workersOf(jobId).length - cluster.reclaimed(jobId).length;
            if (held >= (isRigid ? minimum : 1)) cluster.end(jobId);
          }
        }
        expect([...cluster.demands.keys(), ...cluster.scheduler.backlog.keys()]).toEqual([]);
      }),
      settings,
    );
  });
});

test("a team's cores are summed over time", () => {
  const cluster = clusterOf({ a: 8 }, halves);
  cluster.submit("job", 3, { team: "ads" });
  cluster.pass(2_000);
  cluster.end("job");
  cluster.pass(1_000);
  expect(cluster.scheduler.teams.get("ads")).toMatchObject({ usedCores: 0, coreMs: 6_000 });
});
