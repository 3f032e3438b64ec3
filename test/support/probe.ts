// Steers test/e2e/jobs/probe.ts, and compares what it gave with a run that had no faults.
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { inCheckout, lockstep } from "./command.js";
import { eventually } from "./processes.js";
import { scratch } from "./scratch.js";

export const probeJob = inCheckout("test/e2e/jobs/probe.ts");
const partitions = 6;

/** Every file below a folder, by relative path. */
export function filesIn(folder) {
  const names = existsSync(folder) ? readdirSync(folder, { recursive: true }).sort() : [];
  return Object.fromEntries(
    names
      .filter((name) => statSync(join(folder, name)).isFile())
      .map((name) => [name, readFileSync(join(folder, name), "latin1")]),
  );
}

const bitsOf = ({ state, supersteps, result, counters, metrics }, output) => ({
  ...{ state, supersteps, result: JSON.stringify(result), counters: JSON.stringify(counters), metrics },
  ...{ entries: readdirSync(output).sort(), output: filesIn(output) },
});

const faultFree = new Map();

function faultFreeBits(params) {
  const flags = Object.entries(params).flatMap(([key, value]) => ["--param", `${key}=${value}`]);
  const run = async () => {
    const output = join(scratch(), "out");
    const { json } = await lockstep([
      "run",
      probeJob,
      "--containers",
      1,
      "--partitions",
      partitions,
      "--output",
      output,
      "--json",
      ...flags,
    ]);
    expect(json).toMatchObject({ state: "SUCCEEDED", epochs: 1 });
    return bitsOf(json, output);
  };
  if (!faultFree.has(flags.join())) faultFree.set(flags.join(), run());
  return faultFree.get(flags.join());
}

/** `holds` names calls that wait until they are released: "load-0", "compute-5", "compute-5-2" or "update-9". */
export function createProbe({ holds = [], params = {}, parent = undefined, ...options } = {}) {
  const folder = scratch({ journal: "" }, parent);
  const output = join(folder, "out");
  const probe = {
    folder,
    output,
    options: { containers: 3, partitions, output, params: { ...params, folder }, ...options },
    hold: (call) => writeFileSync(join(folder, `hold-${call}`), ""),
    release: (call) => rmSync(join(folder, `hold-${call}`)),
    /** Makes a call that is held throw, until `stopThrowing`. */
    throwIn: (call) => writeFileSync(join(folder, `throw-${call}`), ""),
    stopThrowing: (call) => rmSync(join(folder, `throw-${call}`)),
    calls: (fn) =>
      readFileSync(join(folder, "journal"), "utf8")
        .split("\n")
        .slice(0, -1)
        .map(JSON.parse)
        .filter((call) => call.fn === fn),
    /** The first such call, once it has begun. */
    entered: (fn, test = () => true) => eventually(`a call of ${fn}`, () => probe.calls(fn).find(test)),
    /** The partitions that were loaded again, ascending. */
    reloaded: () =>
      probe
        .calls("load")
        .map(({ partition }) => partition)
        .filter((partition, index, all) => all.indexOf(partition) < index)
        .sort(),
    /** The earliest superstep that any partition computed twice. */
    firstRepeated() {
      const keys = probe.calls("compute").map(({ superstep, partition }) => `${superstep} ${partition}`);
      return Math.min(...keys.filter((key, index) => keys.indexOf(key) < index).map((key) => parseInt(key)));
    },
    async expectFaultFreeBits(final) {
      expect(final.error).toBeUndefined();
      expect(bitsOf(final, output)).toEqual(await faultFreeBits(params));
    },
  };
  for (const call of holds) probe.hold(call);
  return probe;
}

export async function submitProbe(cluster, options) {
  const probe = createProbe(options);
  const { jobId } = await cluster.client.submit(probeJob, probe.options);
  return Object.assign(probe, {
    jobId,
    until: (test) => cluster.until(jobId, test),
    /** Waits for the job's end, checks its bits, and returns its status. */
    async finished() {
      const final = await cluster.client.wait(jobId);
      await probe.expectFaultFreeBits(final);
      return final;
    },
  });
}

/** A probe that is held in superstep 5, with all before it committed. `status` is from that moment. */
export async function probeInMidJob(cluster, { holds = [], ...options } = {}) {
  const probe = await submitProbe(cluster, { holds: ["compute-5", ...holds], ...options });
  const status = await probe.until(({ supersteps }) => supersteps === 5);
  expect(status).toMatchObject({ state: "RUNNING", epochs: 1 });
  return Object.assign(probe, { status });
}

/** "0-1, 4" as numbers. */
export const partitionsOf = (...containers) =>
  containers
    .flatMap((container) => container.partitions.split(", "))
    .flatMap((range) => {
      const [first, last = first] = range.split("-").map(Number);
      return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
    })
    .sort();

export const pidsOf = (status) => (status.containers ?? []).map(({ pid }) => pid).sort();
