import { expect, test } from "vitest";
import { systemClock } from "../base/clock.js";
import { Status } from "./status.js";

test("writing the output hides no wait that began before it, and is forgotten with the epoch", () => {
  const status = new Status(systemClock, (text) => text, {});
  const reasons = [];
  status.send = ({ reason }) => reasons.push(reason);
  status.noteWait("storage", "Waiting for storage.");
  status.noteActivity("Writing the output.");
  status.noteWait("storage", undefined);
  status.noteTask({ epoch: { number: 2, id: "2-a" }, inputs: [] });
  expect(reasons).toEqual(["Waiting for storage.", "Waiting for storage.", "Writing the output.", undefined]);
});
