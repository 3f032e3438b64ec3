import fc from "fast-check";
import { expect, test } from "vitest";
import { systemClock } from "../../../base/clock.js";
import { Listing } from "./listing.js";

const states = ["JOB_STATE_SUCCEEDED", "JOB_STATE_FAILED", "JOB_STATE_CANCELLED"];
const jobs = Array.from({ length: 5_000 }, (_, n) => ({
  ...{ jobId: `job-${n}`, name: n % 1_700 === 0 ? "Rare" : "usual", submittedAtMs: (n * 7_919) % 1_000 },
  ...{
    state: states[n % 3],
    builtin: n % 5 === 0 ? "boosted-trees" : "",
    team: ["search", "ads", undefined][n % 7],
    labels: [{ name: "shard", value: String(n % 11) }],
  },
}));
const newestFirst = (a, b) => b.submittedAtMs - a.submittedAtMs || (a.jobId < b.jobId ? 1 : -1);

test("the pages of any filter hold each job that matches once, the newest first", async () => {
  const listing = new Listing(systemClock, jobs.slice(0, 4_000));
  for (const job of jobs.slice(4_000)) listing.add(job);
  for (const job of jobs.slice(0, 500)) listing.delete(job);
  const filters = fc.record({
    states: fc.subarray([...states, "JOB_STATE_RUNNING"]),
    team: fc.constantFrom("", "", "ads", "none"),
    labels: fc.array(
      fc.constantFrom("3", "99").map((value) => ({ name: "shard", value })),
      { maxLength: 1 },
    ),
    words: fc.subarray(["rare", "shard=1", "trees"]),
  });
  const property = fc.asyncProperty(filters, async (filter) => {
    const expected = jobs
      .slice(500)
      .filter(
        ({ state, team, name, builtin, labels: [{ value }] }) =>
          (filter.states.length === 0 || filter.states.includes(state)) &&
          [team, ""].includes(filter.team) &&
          filter.labels.every((label) => label.value === value) &&
          filter.words.every((word) => `${name} ${builtin} shard=${value}`.toLowerCase().includes(word)),
      );
    const found = [];
    let pageToken = "";
    do {
      const page = await listing.page(filter, { pageSize: 400, pageToken });
      found.push(...page.jobs.map(({ jobId }) => jobId));
      pageToken = page.nextPageToken;
    } while (pageToken !== "");
    expect(found).toEqual(expected.sort(newestFirst).map(({ jobId }) => jobId));
    expect(await listing.count(filter)).toBe(expected.length);
  });
  await fc.assert(property, { seed: 18 });
});
