import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { systemClock } from "../../base/clock.js";
import { newTally } from "../../engine/runtime/report.js";
import { batchAnswers } from "./answer-batches.js";

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** A master that counts its supersteps. The first two of its quick answers go at once. */
function master() {
  const life = new AbortController();
  const posted = [];
  const pace = { burst: 1, everyMs: 20 };
  const post = batchAnswers(systemClock, (message) => posted.push(structuredClone(message)), life.signal, pace);
  const tally = newTally();
  let superstep = -1;
  function answer({ isHeld = false, ...more } = {}) {
    superstep++;
    tally.counters.set("supersteps", superstep + 1);
    const answer = { kind: "release", tally, output: [], snapshot: Uint8Array.of(superstep), ...more };
    post({ kind: "answered", answered: { superstep, answer, isHeld, updatedMs: Date.now() } });
  }
  const batches = () =>
    posted.map(({ kind, answered, superseded = [] }) =>
      answered ? [...superseded, answered].map((each) => each.superstep) : kind,
    );
  const quickly = (count) => Array.from({ length: count }, () => answer());
  return { life, post, posted, tally, answer, quickly, batches };
}

test("the answers of a slow job go one by one", () => {
  const { answer, batches } = master();
  for (let left = 4; left > 0; left--) {
    answer();
    expect(batches()).toHaveLength(5 - left);
    vi.advanceTimersByTime(20);
  }
});

test("the answer after a long call goes at once, with the batch that the call held up", () => {
  const { answer, quickly, batches } = master();
  quickly(4);
  vi.setSystemTime(Date.now() + 500);
  answer();
  expect(batches()).toEqual([[0], [1], [2, 3], [4]]);
});

test("a batch has the latest snapshot, with the tally of its own superstep", () => {
  const { posted, tally, quickly, batches } = master();
  quickly(5);
  tally.counters.set("supersteps", 6);
  vi.advanceTimersByTime(20);
  expect(batches()).toEqual([[0], [1], [2, 3, 4]]);
  const { answered, superseded } = posted[2];
  const seen = [...superseded, answered].map(({ answer }) => [
    answer.snapshot?.[0],
    answer.tally.counters.get("supersteps"),
  ]);
  expect(seen).toEqual([
    [undefined, 3],
    [undefined, 4],
    [4, 5],
  ]);
});

test.for([{ isHeld: true }, { kind: "result" }, { output: [{}] }])(
  "an answer with %o goes at once, in order",
  (more) => {
    const { answer, quickly, batches } = master();
    quickly(4);
    answer(more);
    expect(batches().slice(2)).toEqual([[2, 3], [4]]);
  },
);

test("a snapshot is not dropped for an answer that has none", () => {
  const { posted, answer, quickly } = master();
  quickly(3);
  answer({ snapshot: undefined });
  expect(posted.at(-1).answered.answer.snapshot).toEqual(Uint8Array.of(2));
});

test("a failure follows the answers before it, and nothing follows the end of the epoch", () => {
  const { life, post, quickly, batches } = master();
  quickly(3);
  post({ kind: "failed" });
  quickly(1);
  life.abort();
  vi.advanceTimersByTime(20);
  expect(batches().slice(2)).toEqual([[2], "failed"]);
});
