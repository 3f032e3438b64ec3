import { expect, onTestFinished, test, vi } from "vitest";
import { systemClock } from "../../base/clock.js";
import { Pool } from "./pool.js";

test("spares that keep dying are not started for ever", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const spawn = vi.fn((_program, _env, listener) => {
    queueMicrotask(() => listener.exited({ kind: "exited", status: 1 }));
    return { send() {} };
  });
  const machine = { env: {}, regionalSettings: { timeZone: "UTC", locale: "C", localeCategories: [] }, spawn };
  new Pool({ clock: systemClock, machine, warmUp: () => ({}), initialSize: 1, size: 1 });
  await vi.advanceTimersByTimeAsync(3_600_000);
  expect(spawn).toHaveBeenCalledTimes(11);
});

test("each spare is told once of the application-masters of the latest jobs, and a taken one no more", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const told = [];
  function spawn(_program, _env, listener) {
    const own = told[told.push([]) - 1];
    queueMicrotask(() => listener.received({ kind: "ready" }));
    return { send: (owners) => own.push(owners.join()) };
  }
  const machine = { env: {}, regionalSettings: { timeZone: "UTC", locale: "C", localeCategories: [] }, spawn };
  const pool = new Pool({ clock: systemClock, machine, warmUp: (owners) => owners, initialSize: 3, size: 3 });
  for (const owner of ["a:1", "a:1", "b:1"]) {
    await vi.advanceTimersByTimeAsync(2_000);
    pool.take({ env: [], secrets: [] }, owner);
  }
  await vi.advanceTimersByTimeAsync(2_000);
  expect(told).toEqual([[""], ["", "a:1"], ["", "a:1"], ["a:1,b:1"]]);
});
