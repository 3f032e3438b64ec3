import { expect, test } from "vitest";
import { LockstepError } from "./errors.js";
import { coalesce, keepTrying, retry } from "./retry.js";

/** Time passes only by sleeping, and no jitter is taken off. */
function madeUpTimers() {
  const pauses = [];
  let nowMs = 0;
  const pass = (ms) => void (nowMs += ms);
  const sleep = async (ms) => (pauses.push(ms), pass(ms));
  return { clock: { now: () => nowMs, sleep }, random: { fraction: () => 0 }, pauses, pass };
}

const away = new LockstepError("unavailable", "It is away.");
const failing = (times) => async () => (times-- > 0 ? Promise.reject(away) : "done");

test("pauses double up to a limit, and the caller hears of the wait and of its end", async () => {
  const [timers, heard] = [madeUpTimers(), []];
  const policy = { onFailure: (error) => heard.push(error), onWaitOver: () => heard.push("over") };
  expect(await retry(timers, failing(7), policy)).toBe("done");
  expect(timers.pauses).toEqual([10, 20, 40, 80, 160, 250, 250]);
  expect(heard).toEqual([...Array(7).fill(away), "over"]);
});

test("only what is unavailable is tried again", async () => {
  const timers = madeUpTimers();
  await expect(retry(timers, () => Promise.reject(new LockstepError("invalid", "No.")))).rejects.toThrow("No.");
  expect(timers.pauses).toEqual([]);
});

test("it gives up once its time has passed since the first failure", async () => {
  const timers = madeUpTimers();
  const timedOut = (error) => new Error(`Too long. ${error.message}`);
  await expect(retry(timers, failing(99), { forMs: 70, timedOut })).rejects.toThrow("Too long. It is away.");
  expect(timers.pauses).toEqual([10, 20, 40]);
});

test("pauses start anew after an attempt that has lasted, and an abort ends background work quietly", async () => {
  const [timers, stop, durations] = [madeUpTimers(), new AbortController(), [0, 0, 5_000, 0]];
  async function attempt() {
    if (durations.length === 0) stop.abort();
    timers.pass(durations.shift() ?? 0);
    throw new Error("The stream has ended.");
  }
  await keepTrying(timers, stop.signal, attempt, () => undefined);
  expect(timers.pauses).toEqual([10, 20, 10, 20]);
});

test("requests during a run are met by one more run", async () => {
  const finishes = [];
  const run = () => new Promise((resolve) => finishes.push(resolve));
  const request = coalesce(madeUpTimers(), new AbortController().signal, run, () => undefined);
  [1, 2, 3].forEach(request);
  expect(finishes).toHaveLength(1);
  for (const at of [0, 1]) await new Promise((resolve) => (finishes[at](), setImmediate(resolve)));
  expect(finishes).toHaveLength(2);
});
