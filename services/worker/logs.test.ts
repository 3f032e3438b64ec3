import { expect, test } from "vitest";
import { LockstepError } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import { systemTimers } from "../../base/retry.js";
import { logLineMark } from "../../container/assignment.js";
import { redactor } from "../../container/redaction.js";
import { FolderStorage } from "../../io/storage/folder-storage.js";
import { scratch } from "../../test/support/scratch.js";
import { LogReader } from "../resource-manager/api/log-reader.js";
import { LogLineReader, LogStore } from "./logs.js";

const storeIn = (storage, options) =>
  new LogStore({
    world: systemTimers,
    storage,
    jobId: "job",
    containerId: "1",
    onFailure: () => undefined,
    ...options,
  });

async function batchesIn(storage, cursor = "") {
  const batches = [];
  for await (const batch of new LogReader(storage, { jobId: "job", cursor, containerId: "" }).read())
    batches.push(batch);
  return batches;
}

const messagesOf = (batches) => batches.flatMap(({ entries }) => entries.map(({ message }) => message));

test("each cursor gives exactly the lines after it, across segments and containers", async () => {
  const storage = new FolderStorage(scratch());
  const stores = ["1", "2", "3"].map((containerId) => storeIn(storage, { containerId }));
  const messages = Array.from({ length: 4_000 }, (_, line) => String(line).padEnd(1_000));
  messages.forEach((message, line) => stores[line % 3].add({ level: "info", message }));
  await Promise.all(stores.map((store) => store.close(60_000)));

  const batches = await batchesIn(storage);
  expect(messagesOf(batches).sort()).toEqual(messages.sort());
  const times = batches.flatMap(({ entries }) => entries.map(({ timeMs }) => timeMs));
  expect(times).toEqual(times.toSorted((a, b) => a - b));
  expect(batches.length).toBeGreaterThan(10);
  for (const [at, { cursor }] of batches.entries()) {
    expect(messagesOf(await batchesIn(storage, cursor))).toEqual(messagesOf(batches.slice(at + 1)));
  }
});

test("a log that passes its limit ends with a line that says so", async () => {
  const storage = new FolderStorage(scratch());
  const store = storeIn(storage, { maxBytes: 1024 });
  for (let line = 0; line < 100; line++) store.add({ level: "info", message: "x".repeat(400) });
  await store.close(60_000);
  expect(messagesOf(await batchesIn(storage)).slice(2)).toEqual([
    "The log has passed its limit of 1Ki. No more is kept.",
  ]);
});

test("lines that storage cannot take in time are counted", async () => {
  const storage = new FolderStorage(scratch());
  const store = storeIn(storage);
  for (let line = 0; line < 1_100; line++) store.add({ level: "info", message: "x".repeat(16_000) });
  await store.close(60_000);
  const messages = messagesOf(await batchesIn(storage));
  expect(messages.pop()).toBe(`Dropped ${1_100 - messages.length} lines: storage did not keep up.`);
});

test("storage that stays away does not keep a container's room", async () => {
  const failures = [];
  const away = { write: () => Promise.reject(new LockstepError("unavailable", "Away.")) };
  const store = storeIn(away, { onFailure: (error) => failures.push(error.message) });
  store.add({ level: "info", message: "last" });
  await store.close(50);
  expect(failures).toContain("Away.");
});

test("a container's output is joined into lines before secrets are hidden, and cut after", () => {
  const lines = [];
  const redact = redactor(["KEY"], { KEY: "open-sesame" });
  const reader = new LogLineReader(
    () => redact,
    ({ message }) => lines.push(message),
  );
  const printed = (piece) => `${logLineMark}${JSON.stringify({ level: "info", stream: "1", ...piece })}\n`;
  const filler = ".".repeat(limits.logLineBytes - 8);
  reader.write(`child: open-${printed({ message: "job: open", isUnfinished: true })}sesame\n`);
  reader.write(printed({ message: "-sesame" }));
  reader.write(`${filler}open-sesame\n${printed({ message: "last words", isUnfinished: true })}`);
  reader.end();
  expect(lines).toEqual(["child: [KEY]", "job: [KEY]", `${filler}[KEY]`, "last words"]);
});
