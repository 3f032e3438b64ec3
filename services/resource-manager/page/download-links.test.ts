import { expect, test } from "vitest";
import { DownloadLinks } from "./download-links.js";

test("a link holds for a minute, and only in the process that made it", () => {
  let nowMs = 1_000;
  const clock = { unixMs: () => nowMs };
  const links = new DownloadLinks(clock, "one key");
  const request = { team: "ads", jobId: "job-1", name: "a&b=ü.csv" };
  const query = new URL(links.make(request), "http://page/").searchParams;
  nowMs += 60_000;
  expect(links.check(query)).toEqual(request);
  expect(() => new DownloadLinks(clock, "another key").check(query)).toThrow("no longer valid");
  nowMs++;
  expect(() => links.check(query)).toThrow("no longer valid");
});
