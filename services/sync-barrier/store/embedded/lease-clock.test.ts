import { expect, test } from "vitest";
import { leaseTimes } from "../store.js";
import { LeaseClock } from "./lease-clock.js";

/** How long a lease of one second lasts after `disturb`, with a sweep every 10 ms. */
function lifeAfter(disturb) {
  const time = { ms: 0 };
  const clock = new LeaseClock(() => time.ms);
  clock.extend("lease", 1_000);
  disturb(time, clock);
  const start = time.ms;
  while (clock.expired().length === 0) time.ms += 10;
  return time.ms - start;
}

test("a lease lasts its time", () => {
  expect(lifeAfter(() => undefined)).toBe(1_000);
});

test("a stall costs a lease one step at most", () => {
  expect(lifeAfter((time) => (time.ms += 900))).toBe(1_000 - leaseTimes.longestStepMs);
});

test("after a freeze a lease has its whole time and a grace period, which a renewal does not shorten", () => {
  const life = lifeAfter((time, clock) => {
    time.ms += 60_000;
    clock.extend("lease", 1_000);
  });
  expect(life).toBe(1_000 + leaseTimes.graceMs);
});
