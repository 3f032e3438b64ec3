import { execFileSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { scratch } from "../test/support/scratch.js";
import {
  inspectorOptionsIn,
  isTimeZone,
  ownRegionalSettings,
  ownTimeZone,
  regionalVariables,
} from "./job-environment.js";

afterEach(() => vi.unstubAllEnvs());

test.for([
  ["Asia/Tokyo", "Asia/Tokyo"],
  [":Asia/Kolkata", "Asia/Kolkata"],
  ["/usr/share/zoneinfo/posix/Europe/Berlin", "Europe/Berlin"],
  ["JST-9", "JST-9"],
  ["Etc/UTC", "UTC"],
  ["", "UTC"],
])("TZ=%s is the zone %s", ([TZ, zone]) => {
  expect(ownTimeZone({ env: { TZ } })).toBe(zone);
});

test("without TZ, the zone is the one that the system's file links to", () => {
  const link = join(scratch(), "localtime");
  symlinkSync("../usr/share/zoneinfo/Asia/Kolkata", link);
  expect(ownTimeZone({ env: {} }, link)).toBe("Asia/Kolkata");
  expect(ownTimeZone({ env: { TZ: `:${link}` } })).toBe("Asia/Kolkata");
});

test("a system file that is a copy leaves the zone to Node", () => {
  vi.stubEnv("TZ", "Europe/Berlin");
  expect(ownTimeZone({ env: {} }, join(scratch({ localtime: "TZif" }), "localtime"))).toBe("Europe/Berlin");
});

test("a zone without a name keeps its offset", () => {
  vi.stubEnv("TZ", "XYZ-5");
  const TZ = ownTimeZone({ env: {} }, join(scratch(), "absent"));
  const offset = execFileSync(process.execPath, ["-p", "`${new Date(0).getTimezoneOffset()}`"], { env: { TZ } });
  expect(Number(offset)).toBe(-300);
});

test("what TZ would take for UTC in silence is no time zone", () => {
  expect(
    ["Asia/Tokio", "asia/tokyo", "+09:00", "/etc/localtime", "CET-1CEST,M3.5.0,M10.5.0/3"].filter(isTimeZone),
  ).toEqual([]);
});

test("the locale is that of messages, with the categories that differ from it", () => {
  for (const name of Object.keys(process.env)) if (name.startsWith("LC_")) vi.stubEnv(name, undefined);
  const given = { TZ: "UTC", LANG: "de_DE.UTF-8", LC_COLLATE: "C" };
  for (const [name, value] of Object.entries({ ...given, LC_CTYPE: "UTF-8" })) vi.stubEnv(name, value);
  expect(regionalVariables(ownRegionalSettings())).toEqual(given);
  vi.stubEnv("LC_ALL", "fr_FR");
  expect(regionalVariables(ownRegionalSettings())).toEqual({ TZ: "UTC", LANG: "fr_FR" });
});

test.each([
  ["--no-addons  --inspect", ["--inspect"]],
  ["--inspect_brk=0 --inspect-wait", ["--inspect_brk=0", "--inspect-wait"]],
  ['--ins"p\\e"ct "--debug-port=1"', ["--inspect", "--debug-port=1"]],
  ["--require /opt/--inspect.js --inspect-publish-uid=http", []],
])("NODE_OPTIONS=%s has the inspector's options %j", (nodeOptions, found) => {
  expect(inspectorOptionsIn(nodeOptions)).toEqual(found);
});
