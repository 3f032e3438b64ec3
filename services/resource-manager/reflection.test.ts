import { expect, test } from "vitest";
import { loadMethods } from "../common/deferred-service.js";
import { health } from "../common/health.js";
import { reflection } from "./reflection.js";

test.each(Object.entries({ health, reflection }))(
  "%s announces just the methods that its library has",
  (_, service) => {
    const loaded = [...loadMethods(service).values()].sort((a, b) => a.path.localeCompare(b.path));
    expect(loaded).toMatchObject(service.methods.toSorted((a, b) => a.path.localeCompare(b.path)));
    for (const { handle } of loaded) expect(handle).toBeTypeOf("function");
  },
);
