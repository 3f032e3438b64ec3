import { cachedDataVersionTag } from "node:v8";
import { expect, test } from "vitest";
import { compileSooner } from "./compile-sooner.js";

// The tag is a hash of V8's flags, and an unknown flag leaves it as it is.
test("V8 takes the flag on Node 20, and is left alone on later versions", () => {
  const before = cachedDataVersionTag();
  compileSooner();
  expect(cachedDataVersionTag() !== before).toBe(process.version.startsWith("v20."));
});
