import fc from "fast-check";
import { chmodSync, linkSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { LockstepError } from "../base/errors.js";
import { limits } from "../base/limits.js";
import { scratch } from "../test/support/scratch.js";
import { checkArchive, pack, unpack } from "./archive.js";
import { tarOf, zipOf } from "./fixtures.js";

const link = (path, linkpath) => ({ path, linkpath, type: "SymbolicLink" });
const sound = [
  { path: "bin/run", text: "program", mode: 0o104755 },
  { path: "./lib/words.txt", text: "words" },
  link("bin/words", "../lib/words.txt"),
];

describe.each([
  ["tar", tarOf],
  ["tar.gz", (entries) => gzipSync(tarOf(entries))],
  ["zip", zipOf],
])("a %s archive", (_, archiveOf) => {
  test("unpacks with its folders, links and executable bits, and no other bits", async () => {
    const out = join(scratch(), "out");
    await unpack(archiveOf(sound), out);
    expect(readFileSync(join(out, "bin/words"), "utf8")).toBe("words");
    expect(statSync(join(out, "bin/run")).mode & 0o7100).toBe(0o100);
    expect(statSync(join(out, "lib/words.txt")).mode & 0o100).toBe(0);
  });

  test.each([
    ["a name that goes up", () => [{ path: "a/../../escaped", text: "x" }]],
    ["an absolute name", (folder) => [{ path: join(folder, "escaped"), text: "x" }]],
    ["a link that goes up", () => [link("a/up", "../..")]],
    ["an absolute link", (folder) => [link("up", folder)]],
    ["links that go up together", () => [link("a/root", ".."), link("up", "a/root/..")]],
    ["a link within a link", () => [link("here", "."), link("here/up", "..")]],
    ["a file within a link", () => [{ path: "a/b", text: "x" }, link("to", "a"), { path: "to/c", text: "x" }]],
  ])("is refused for %s, and writes nothing outside", async (_, entriesFor) => {
    const folder = scratch();
    await expect(unpack(archiveOf(entriesFor(folder)), join(folder, "out"))).rejects.toMatchObject({ code: "invalid" });
    expect(readdirSync(folder)).toEqual(["out"]);
  });

  test("that is damaged or cut short is sound or refused with a reason", async () => {
    const whole = archiveOf(sound);
    const place = fc.nat(whole.length - 1);
    await fc.assert(
      fc.asyncProperty(place, fc.nat(255), fc.option(place, { freq: 2, nil: undefined }), async (at, byte, end) => {
        const bytes = Buffer.from(whole).fill(byte, at, at + 1);
        await checkArchive(bytes.subarray(0, end)).catch((error) => expect(error).toBeInstanceOf(LockstepError));
      }),
      { seed: 5, numRuns: 300 },
    );
  });
});

test.each([
  ["a hard link out of it", tarOf([{ path: "a", type: "Link", linkpath: "../secret" }]), "leads out of its folder"],
  ["a device", tarOf([{ path: "a", type: "CharacterDevice" }]), "is not a file, a folder or a link"],
  ["half a file", tarOf([{ path: "a", text: "x".repeat(2_000) }]).subarray(0, 1_024), "is not a sound"],
  ["no archive at all", Buffer.from("words\n".repeat(200)), "is not a sound tar, tar.gz or zip archive"],
])("%s is refused", (_, bytes, message) => expect(checkArchive(bytes)).rejects.toThrow(message));

test("hard links cannot multiply a file past the limit", async () => {
  const copies = Array.from({ length: limits.unpackedBytes / 2 ** 20 }, (_, n) => ({
    path: `copy-${n}`,
    type: "Link",
    linkpath: "a",
  }));
  const bytes = tarOf([{ path: "a", text: "x".repeat(2 ** 20) }, ...copies]);
  await expect(checkArchive(bytes)).rejects.toMatchObject({ code: "too-large" });
});

test("a folder comes back as it was, and packs to the same bytes whenever it was written", async () => {
  const long = `${"long/".repeat(40)}größe.txt`;
  const folder = scratch({ "in/run": "program", "in/@at": "at", [`in/${long}`]: "deep" });
  const [from, to] = [join(folder, "in"), join(folder, "out")];
  mkdirSync(join(from, "empty"));
  chmodSync(join(from, "run"), 0o755);
  symlinkSync("run", join(from, "soft"));
  linkSync(join(from, "run"), join(from, "twin"));
  const { bytes } = await pack(from, false);
  utimesSync(join(from, "run"), 1, 1);
  expect((await pack(from, false)).bytes).toEqual(bytes);

  await unpack(bytes, to);
  expect(readdirSync(to).sort()).toEqual(["@at", "empty", "long", "run", "soft", "twin"]);
  const texts = ["@at", long, "soft", "twin"].map((name) => readFileSync(join(to, name), "utf8"));
  expect(texts).toEqual(["at", "deep", "program", "program"]);
  expect(statSync(join(to, "twin")).mode & 0o100).toBe(0o100);
});
