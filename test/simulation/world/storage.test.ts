import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { openOutput } from "../../../io/storage/open-storage.js";
import type { Storage } from "../../../io/storage/storage.js";
import { scratch } from "../../support/scratch.js";
import { SimulatedProcess } from "./process.js";
import { SeededRandom } from "./random.js";
import { StorageServer } from "./storage.js";
import { Timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";

async function* failingContent() {
  yield "half";
  throw Object.assign(new Error("The source broke."), { code: "source" });
}

const steps: ((storage: Storage) => Promise<unknown>)[] = [
  (storage) => storage.write("jobs/1/empty", ""),
  (storage) => storage.create("jobs/1/deep/a", "first"),
  (storage) => storage.create("jobs/1/deep/a", "second"),
  (storage) => storage.write("jobs/1/deep/a", failingContent()),
  (storage) => storage.write("jobs/10/a", "alike"),
  (storage) =>
    Promise.all(["jobs/1/empty", "none"].flatMap((key) => [storage.has(key), storage.size(key), storage.read(key)])),
  (storage) => buffer(storage.stream("jobs/1/deep/a", 2)),
  (storage) => buffer(storage.stream("jobs/1")),
  (storage) => Promise.all(["", "jobs/", "jobs/1", "none"].map((prefix) => storage.list(prefix))),
  (storage) => Promise.all([storage.copy("none", "b"), storage.move("none", "b")]),
  (storage) => storage.copy("jobs/10/a", "jobs/1/deep/a"),
  (storage) => storage.copy("jobs/10/a", "copied"),
  (storage) => storage.move("jobs/1", "moved"),
  (storage) => storage.move("copied", "moved/empty"),
  (storage) => Promise.all(["moved/deep/a", "moved/empty", "copied"].map((key) => storage.read(key))),
  (storage) => storage.remove("moved"),
  (storage) => Promise.all(["", "jobs"].map((prefix) => storage.list(prefix))),
];

async function answersOf(storage: Storage): Promise<unknown[]> {
  const answers = [];
  for (const step of steps) answers.push(await step(storage).catch(({ code }) => code));
  return answers;
}

test("simulated storage answers as a real folder does", async () => {
  const timeline = new Timeline();
  const server = new StorageServer(timeline, new SeededRandom(1), new Transcript(timeline, false));
  const running = setInterval(() => timeline.runUntil(timeline.nowMs + 100), 1);
  onTestFinished(() => clearInterval(running));
  const simulated = server.open(new SimulatedProcess(timeline, "test", "test"), "/output");
  expect(await answersOf(simulated)).toEqual(await answersOf(openOutput(scratch())));
});
