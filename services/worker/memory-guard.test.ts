import { describe, expect, onTestFinished, test, vi } from "vitest";
import { systemClock } from "../../base/clock.js";
import { chooseVictim, guardMemory, headroomOf } from "./memory-guard.js";

const [MiB, GiB] = [2 ** 20, 2 ** 30];
const shared = (usedMiB, shareMiB) => ({ usedBytes: usedMiB * MiB, memoryBytes: shareMiB * MiB, isReserved: false });
const reserved = (usedMiB, limitMiB) => ({ ...shared(usedMiB, limitMiB), isReserved: true });
const pressure = (lastedMs) => ({ limitBytes: 4 * GiB, heldBytes: 3.9 * GiB, lastedMs });

describe("close to the limit", () => {
  test("the container furthest over its share goes at once, and not the largest", () => {
    const containers = [reserved(2000, 2048), shared(1100, 1024), shared(700, 512)];
    expect(chooseVictim(containers, pressure(0))).toEqual({
      victim: containers[2],
      failure: {
        code: "FAILURE_CODE_OUT_OF_MEMORY",
        message:
          "ran out of memory at 700Mi, past its share of 512Mi while its worker's cgroup held 3.9Gi of its 4Gi, " +
          "and was ended by SIGKILL",
      },
    });
  });

  test("if none is over, one without a reservation goes after a while, and is not blamed", () => {
    const containers = [reserved(2040, 2048), shared(100, 1024), shared(400, 512)];
    expect(chooseVictim(containers, pressure(100))).toBeUndefined();
    expect(chooseVictim(containers, pressure(250))).toEqual({
      victim: containers[2],
      failure: { code: "FAILURE_CODE_LOST", message: expect.stringMatching(/used only 400Mi itself.* tmpfs/) },
    });
    expect(chooseVictim([containers[0]], pressure(250)).victim).toBe(containers[0]);
    expect(chooseVictim([], pressure(250))).toBeUndefined();
  });
});

test("the headroom lies within what the worker does not offer, also in a large Pod", () => {
  expect(headroomOf(4 * GiB, 3.5 * GiB)).toBe(128 * MiB);
  expect(headroomOf(64 * GiB + 256 * MiB, 64 * GiB)).toBe(64 * MiB);
  expect(headroomOf(4 * GiB, GiB)).toBe(128 * MiB);
  expect(headroomOf(4 * GiB, 8 * GiB)).toBe(32 * MiB);
});

test("containers past their shares live while there is room, and only as many go as it takes", async () => {
  vi.useFakeTimers();
  const stopping = new AbortController();
  onTestFinished(() => {
    stopping.abort();
    vi.useRealTimers();
  });
  const running = new Set();
  const killed = [];
  function start(name, usedMiB) {
    const container = shared(usedMiB, 512);
    let exited;
    container.child = {
      residentBytes: async () => container.usedBytes,
      ended: new Promise((resolve) => (exited = resolve)),
      kill() {
        killed.push(name);
        systemClock.after(400, () => exited(running.delete(container)));
      },
    };
    running.add(container);
    return container;
  }
  const heldBytes = () => [...running].reduce((sum, { usedBytes }) => sum + usedBytes, 0);
  const cgroup = { limitBytes: () => 4 * GiB, heldBytes };
  start("steady", 1000);
  const growing = start("growing", 2900);
  const context = { clock: systemClock, cgroup, offerBytes: 3.5 * GiB, containers: () => [...running] };
  void guardMemory(context, stopping.signal);

  await vi.advanceTimersByTimeAsync(60_000);
  expect(killed).toEqual([]);
  growing.usedBytes = 3000 * MiB;
  await vi.advanceTimersByTimeAsync(20);
  expect(killed).toEqual(["growing"]);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(killed).toEqual(["growing"]);
});
