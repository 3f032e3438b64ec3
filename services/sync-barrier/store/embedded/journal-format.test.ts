import { expect, test } from "vitest";
import { encodeRecord, firstLine, replay } from "./journal-format.js";

const put = (path) => ({ kind: "put", path, data: Buffer.from(`data of ${path}`), version: 0 });
const [first, second] = [[put("/a")], [put("/b"), { kind: "remove", path: "/a" }, put("/c")]];
const start = Buffer.concat([firstLine, encodeRecord(first)]);
const whole = Buffer.concat([start, encodeRecord(second)]);

function read(journal) {
  const edits = [];
  return { tornBytes: replay(journal, "FILE", (edit) => edits.push(edit)), edits };
}

test("whole records are read back", () => {
  expect(read(whole)).toEqual({ tornBytes: 0, edits: [...first, ...second] });
});

test("a last record that is cut short or zeroed from any byte on is dropped whole", () => {
  for (let end = start.length; end < whole.length; end++) {
    expect(read(whole.subarray(0, end))).toEqual({ tornBytes: end - start.length, edits: first });
    expect(read(Buffer.concat([whole.subarray(0, end)], whole.length + 50)).edits).toEqual(first);
  }
});

test("damage to any byte of an earlier record is refused", () => {
  for (let at = firstLine.length; at < start.length; at++) {
    const damaged = Buffer.from(whole);
    damaged[at] ^= 0x40;
    expect(() => read(damaged)).toThrow(`FILE is damaged at byte ${firstLine.length}.`);
  }
});

test("a newer format, or another kind of file, is refused", () => {
  expect(() => read(Buffer.from("lockstep journal 2\n"))).toThrow(
    "FILE has format 2, and this Lockstep reads format 1.",
  );
  expect(() => read(Buffer.from("hello"))).toThrow("FILE is not a Lockstep journal.");
});
