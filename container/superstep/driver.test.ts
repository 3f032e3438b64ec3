import { expect, test } from "vitest";
import { createParticipant, step } from "./driver.js";

const release = (superstep) => ({ superstep, value: Buffer.alloc(0) });
const arrival = (superstep) => ({ superstep, parts: [], reports: [] });

function loaded() {
  const participant = createParticipant(arrival(-1));
  return (event) => step(participant, event);
}

test("computes each release once", () => {
  const hear = loaded();
  expect(hear({ kind: "released", release: release(0) })).toEqual([{ kind: "compute", release: release(0) }]);
  expect(hear({ kind: "computed", arrival: arrival(0) })).toEqual([{ kind: "send", request: { arrival: arrival(0) } }]);
  expect(hear({ kind: "released", release: release(0) })).toEqual([]);
});

test("gives the master each delivery once", () => {
  const hear = loaded();
  expect(hear({ kind: "delivered", delivery: arrival(-1) })).toEqual([{ kind: "update", delivery: arrival(-1) }]);
  expect(hear({ kind: "delivered", delivery: arrival(-1) })).toEqual([]);
});

test("after reconnecting, sends its answer before the arrival that depends on it", () => {
  const hear = loaded();
  expect(hear({ kind: "answered", release: release(0) }).map(({ kind }) => kind)).toEqual(["send", "compute"]);
  hear({ kind: "computed", arrival: arrival(0) });
  expect(hear({ kind: "connected" }).map(({ request }) => request)).toEqual([
    { release: release(0) },
    { arrival: arrival(0) },
  ]);
});

test("skips to the latest release when it falls behind a partial barrier", () => {
  const hear = loaded();
  hear({ kind: "released", release: release(0) });
  expect([1, 2].flatMap((superstep) => hear({ kind: "released", release: release(superstep) }))).toEqual([]);
  expect(hear({ kind: "computed", arrival: arrival(0) }).slice(1)).toEqual([{ kind: "compute", release: release(2) }]);
});
