import { appendFileSync, rmSync, utimesSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../../test/support/scratch.js";
import { checkUnchanged, pinFile, pinInputs } from "./pin.js";

const pinned = async (folder, ...inputs) =>
  (await pinInputs(inputs.map((path) => join(folder, path)))).map(({ path }) => relative(folder, path));

test("a folder gives its files by name, without markers and hidden files", async () => {
  const names = ["b.csv", "a.csv", "_2024.csv", "day=1/c.csv", "_SUCCESS", ".a.csv.crc", ".git/x", "_temporary/d.csv"];
  const folder = scratch(Object.fromEntries(names.map((name) => [name, "x"])));
  expect(await pinned(folder, ".")).toEqual(["_2024.csv", "a.csv", "b.csv", "day=1/c.csv"]);
});

test("inputs keep their order, and a file named twice is read once", async () => {
  const folder = scratch({ "a.csv": "", "b.csv": "", "c.txt": "" });
  expect(await pinned(folder, "c.txt", "*.csv", "a.csv")).toEqual(["c.txt", "a.csv", "b.csv"]);
});

test("a name that exists is never read as a glob", async () => {
  const folder = scratch({
    "data (1)/[a].csv": "",
    "data (1)/a.csv": "",
    "data (1)/x/b.csv": "",
    "data (1)/_SUCCESS": "",
  });
  expect(await pinned(folder, "data (1)/[a].csv")).toEqual(["data (1)/[a].csv"]);
  expect(await pinned(folder, "data (1)/**/*")).toEqual(["data (1)/[a].csv", "data (1)/a.csv", "data (1)/x/b.csv"]);
});

test.each([
  ["gone.csv", "does not exist"],
  ["no/such/file.csv", "does not exist"],
  ["*.tsv", "matches no files"],
  ["empty", "holds no files"],
])("%s is refused by name", async (name, problem) => {
  const folder = scratch({ "empty/_SUCCESS": "" });
  await expect(pinned(folder, name)).rejects.toMatchObject({
    code: "invalid",
    message: `${join(folder, name)} ${problem}.`,
  });
});

test("a side file cannot be a folder", async () => {
  await expect(pinFile(scratch())).rejects.toThrow("is a folder");
});

test.each([
  ["grown", (path) => appendFileSync(path, "y"), "has changed"],
  ["touched", (path) => utimesSync(path, 1, 1), "has changed"],
  ["gone", (path) => rmSync(path), "no longer exists"],
])("a file that has %s is named", async (_, change, problem) => {
  const files = await pinInputs([scratch({ a: "x", b: "x" })]);
  await checkUnchanged(files);
  change(files[1].path);
  await expect(checkUnchanged(files)).rejects.toThrow(`${files[1].path} ${problem}`);
});
