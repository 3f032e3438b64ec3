import { hostname } from "node:os";
import { expect, test } from "vitest";
import { advertised } from "../parse-values.js";
import { advertisedHost } from "./serve.js";

const machine = (...addresses) =>
  ["127.0.0.1", "fe80::1", ...addresses].map((address) => ({
    address,
    family: address.includes(":") ? "IPv6" : "IPv4",
    internal: address === "127.0.0.1",
  }));

test.for([
  ["10.0.0.9:1", machine("10.0.0.1", "10.0.0.9"), "10.0.0.9"],
  [":1", machine("10.0.0.1", "fd00::1"), "10.0.0.1"],
  ["0.0.0.0:1", machine("10.0.0.1"), "10.0.0.1"],
  ["[::]:1", machine("fd00::1"), "[fd00::1]"],
])("listening on %s", ([listen, interfaces, host]) => expect(advertisedHost("worker", listen, interfaces)).toBe(host));

test("a choice of addresses is the operator's to make", () => {
  const two = machine("10.0.0.1", "10.1.0.1");
  expect(() => advertisedHost("worker", ":1", two)).toThrow("10.0.0.1, 10.1.0.1. Set --advertise");
  expect(() => advertisedHost("worker", "0.0.0.0:1", machine("fd00::1"))).toThrow("no address beyond loopback");
  expect(advertisedHost("resource-manager", ":1", two)).toBe(hostname());
});

test("--advertise takes a host alone, as Kubernetes gives it", () => {
  expect(["10.0.0.1", "fd00::1:80", "[fd00::1]", "[fd00::1]:80", "a.b:80"].map(advertised)).toEqual([
    { host: "10.0.0.1" },
    { host: "[fd00::1:80]" },
    { host: "[fd00::1]" },
    { host: "[fd00::1]", port: 80 },
    { host: "a.b", port: 80 },
  ]);
  for (const bad of ["", ":80", "0.0.0.0", "[::]:80", "http://a", "a:99999"]) expect(() => advertised(bad)).toThrow();
});
