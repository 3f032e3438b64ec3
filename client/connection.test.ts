import { expect, test } from "vitest";
import { Connection } from "./connection.js";

test.for(["127.0.0.1", "::1:7400", "127.0.0.1:65536"])("%s is refused as an address, before any call", (address) => {
  expect(() => new Connection(`127.0.0.1:7400, ${address}`, { token: "token" }, 0)).toThrow(
    `The address "${address}" is not of the form HOST:PORT.`,
  );
});
