import { describe, expect, test } from "vitest";
import { answer, arrive, createBarrier, expireGrace, missedBy, statusOf } from "./barrier.js";

const shares = { master: [0, 1], b: [2, 3], c: [4] };
const release = (superstep) => ({ superstep, value: Buffer.from(`model ${superstep}`) });
const released = (to, superstep) => ({ kind: "release", to, release: release(superstep) });
const partsIn = (effects) =>
  effects.map(({ delivery }) => delivery.contributions.flatMap((bytes) => [...bytes]).sort());

function comes(barrier, container, superstep, nowMs = 0) {
  return arrive(barrier, container, { superstep, contribution: Buffer.from(shares[container]) }, nowMs);
}

function loading({ quorum = 0, graceMs = 0 } = {}) {
  const placements = Object.entries(shares).map(([containerId, partitions]) => ({ containerId, partitions }));
  return createBarrier({ master: "master", placements, quorum, graceMs }, 0);
}

function inSuperstep0(options?) {
  const barrier = loading(options);
  for (const container in shares) comes(barrier, container, -1);
  answer(barrier, "master", release(0), 0);
  return barrier;
}

describe("a full barrier", () => {
  test("delivers once all have come, with who came when, and counts a repeat once", () => {
    const barrier = inSuperstep0();
    expect(["c", "c", "master"].flatMap((container) => comes(barrier, container, 0))).toEqual([]);
    const effects = comes(barrier, "b", 0, 7);
    expect(partsIn(effects)).toEqual([[0, 1, 2, 3, 4]]);
    expect(effects[0].delivery).toMatchObject({ superstep: 0, placements: [2, 0, 1], arrivedMs: [0, 0, 7] });
    expect(comes(barrier, "b", 0)).toEqual([]);
  });

  test("passes the master's answer to the others, once", () => {
    const barrier = inSuperstep0();
    for (const container in shares) comes(barrier, container, 0);
    expect(answer(barrier, "b", release(1), 0)).toEqual([]);
    expect(answer(barrier, "master", release(0), 0)).toEqual([]);
    expect(answer(barrier, "master", release(1), 0)).toEqual([released("b", 1), released("c", 1)]);
    expect(answer(barrier, "master", release(1), 0)).toEqual([]);
  });

  test("goes from loading to the superstep of the commit", () => {
    const barrier = loading();
    for (const container in shares) comes(barrier, container, -1);
    expect(answer(barrier, "master", release(41), 0)).toEqual([released("b", 41), released("c", 41)]);
  });

  test("gives a container that reconnects the release that it missed, and takes no old arrival for a new one", () => {
    const barrier = inSuperstep0();
    expect(missedBy(barrier, "b")).toEqual([released("b", 0)]);
    comes(barrier, "b", -1);
    expect(statusOf(barrier, 0).missing).toContain("b");
  });

  test("keeps a delivery for a master that has missed it", () => {
    const barrier = inSuperstep0();
    comes(barrier, "master", 0);
    comes(barrier, "b", 0);
    comes(barrier, "c", 0);
    expect(partsIn(missedBy(barrier, "master"))).toEqual([[0, 1, 2, 3, 4]]);
  });

  test("says who is missing, and for how long it has waited", () => {
    const barrier = inSuperstep0();
    comes(barrier, "master", 0);
    expect(statusOf(barrier, 1500.5)).toEqual({
      superstep: 0,
      waitedMs: 1500,
      missing: ["b", "c"],
    });
  });
});

describe("a partial barrier", () => {
  test("waits for everyone to load", () => {
    const barrier = loading({ quorum: 0.2 });
    expect([...comes(barrier, "master", -1), ...comes(barrier, "b", -1), ...expireGrace(barrier, 1e6)]).toEqual([]);
  });

  test("goes on once it has its quorum of partitions and the grace time has passed", () => {
    const barrier = inSuperstep0({ quorum: 0.6, graceMs: 100 });
    expect(comes(barrier, "master", 0, 10)).toEqual([]);
    expect(comes(barrier, "c", 0, 20)).toEqual([{ kind: "wake", afterMs: 100 }]);
    expect(expireGrace(barrier, 119)).toEqual([{ kind: "wake", afterMs: 1 }]);
    expect(partsIn(expireGrace(barrier, 120))).toEqual([[0, 1, 4]]);
  });

  test("does not wait out the grace time once all have come", () => {
    const barrier = inSuperstep0({ quorum: 0.4, graceMs: 100 });
    comes(barrier, "master", 0);
    comes(barrier, "c", 0);
    expect(partsIn(comes(barrier, "b", 0))).toEqual([[0, 1, 2, 3, 4]]);
    expect(expireGrace(barrier, 100)).toEqual([]);
  });

  function leftBehind() {
    const barrier = inSuperstep0({ quorum: 0.8 });
    comes(barrier, "master", 0);
    comes(barrier, "b", 0);
    expect(answer(barrier, "master", release(1), 0)).toEqual([released("b", 1)]);
    return barrier;
  }

  test("drops a straggler's result, and gives it the latest release", () => {
    const barrier = leftBehind();
    expect(comes(barrier, "c", 0)).toEqual([released("c", 1)]);
    comes(barrier, "master", 1);
    expect(partsIn(comes(barrier, "b", 1))).toEqual([[0, 1, 2, 3]]);
  });

  test("does not set a straggler to work on a superstep that is over", () => {
    const barrier = leftBehind();
    comes(barrier, "master", 1);
    comes(barrier, "b", 1);
    expect([...missedBy(barrier, "c"), ...comes(barrier, "c", 0)]).toEqual([]);
    expect(answer(barrier, "master", release(2), 0)).toEqual([released("b", 2), released("c", 2)]);
  });
});
