import { expect, onTestFinished, test } from "vitest";
import { freePorts } from "../../test/support/ports.js";
import { describeThrown, redactAndShorten, setSecretRedactor } from "./job-failure.js";

test("a failed fetch shows why it failed", async () => {
  const [port] = await freePorts(1);
  const text = describeThrown(await fetch(`http://127.0.0.1:${port}`).catch((error) => error));
  expect(text).toMatch(/^TypeError: fetch failed\n[^]*Caused by Error: connect .* \(code ECONNREFUSED\)/);
});

test("each error behind an error is shown once, also in an AggregateError or a circle", () => {
  const first = Object.assign(new Error("first"), { code: 42 });
  const all = new AggregateError([first, "second"], "all");
  first.cause = all;
  const headlines = describeThrown(all)
    .split("\n")
    .filter((line) => !line.startsWith(" "));
  expect(headlines).toEqual(["AggregateError: all", "Caused by Error: first (code 42)", "Caused by 'second'"]);
});

test("long messages and long chains are cut short, and the frames stay", () => {
  let error;
  for (let depth = 0; depth < 50; depth++) error = new Error("x".repeat(100_000), { cause: error });
  const text = describeThrown(error);
  expect(text).toMatch(/^Error: x+ \[\d+ characters left out\] x+\n +at .*job-failure.test.ts/);
  expect(text.length).toBeLessThan(10_000);
  expect(describeThrown("y".repeat(100_000)).length).toBeLessThan(2_100);
});

test("a cut leaves no part of a secret", () => {
  expect(redactAndShorten(`the key is ${"k".repeat(100)}`, 60)).toBe("the ke [99 characters left out] kkkkkk");
  const secret = "open sesame ".repeat(10);
  setSecretRedactor((text) => text.replaceAll(secret, "[KEY]"));
  onTestFinished(() => setSecretRedactor((text) => text));
  expect(redactAndShorten(`the key is ${secret}`, 60)).toBe("the key is [KEY]");
});
