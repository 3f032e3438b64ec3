import { expect, test } from "vitest";
import { openOutput } from "../io/storage/open-storage.js";
import { scratch } from "../test/support/scratch.js";
import { takeNumber } from "./authority.js";

test("callers that race each get a number of their own, and old numbers do not pile up", async () => {
  const storage = openOutput(scratch({ "terms/1": "", "terms/100": "", "terms/probe-1": "" }));
  const numbers = await Promise.all(Array.from({ length: 5 }, () => takeNumber(storage, "terms")));
  expect(numbers.sort()).toEqual([101, 102, 103, 104, 105]);
  expect(await storage.has("terms/1")).toBe(false);
});
