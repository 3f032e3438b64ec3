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
  new Pool({ clock: systemClock, machine, warmUp: { credentials: { token: "" } }, initialSize: 1, size: 1 });
  await vi.advanceTimersByTimeAsync(3_600_000);
  expect(spawn).toHaveBeenCalledTimes(11);
});
