import { expect, test } from "vitest";
import { decodeValue } from "../../engine/values/decode.js";
import { encodeValue } from "../../engine/values/encode.js";
import { Timestamp, timestampAt } from "./timestamp.js";

test.each([
  ["date", 86_400_000_000_000n, "1970-01-02"],
  ["local", -1000n, "1969-12-31T23:59:59.999999"],
  ["utc", 1n, "1970-01-01T00:00:00.000000001Z"],
  ["utc", 0n, "1970-01-01T00:00:00.000Z"],
])("a %s of %i nanoseconds is %s, also after a checkpoint", (kind, nanoseconds, text) => {
  const timestamp = decodeValue(encodeValue(timestampAt(kind, nanoseconds), "value"));
  expect([timestamp instanceof Date, `${timestamp}`, JSON.stringify(timestamp)]).toEqual([true, text, `"${text}"`]);
});

test("a day that is given a time shows it", () => {
  const day = new Timestamp("date", 0);
  day.setUTCHours(6);
  expect(String(day)).toBe("1970-01-01T06:00:00.000");
});
