import { expect, test } from "vitest";
import { health, loadMethods, reflectionOf } from "./grpc-listener.js";

test.each(Object.entries({ health, reflection: reflectionOf(["lockstep.v1.JobService"]) }))(
  "%s announces just the methods that its library has",
  (_, service) => {
    const loaded = [...loadMethods(service).values()].sort((a, b) => a.path.localeCompare(b.path));
    expect(loaded).toMatchObject(service.methods.toSorted((a, b) => a.path.localeCompare(b.path)));
    for (const { handle } of loaded) expect(handle).toBeTypeOf("function");
  },
);
