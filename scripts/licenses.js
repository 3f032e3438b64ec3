// Whoever ships a package's code inside a bundle must ship its licence too.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { globSync } from "tinyglobby";

const packageFolder = /^.*node_modules\/(@[^/]+\/)?[^/]+/;
const legalFiles = ["{licen[cs]e,copying,notice}*", "licenses/**"];

/** Writes a file into `folder` for each package that esbuild has read, as its `metafile` says. */
export function writeLicenses(metafile, folder) {
  const packages = new Set(Object.keys(metafile.inputs).flatMap((path) => packageFolder.exec(path)?.[0] ?? []));
  mkdirSync(folder, { recursive: true });
  for (const path of packages) {
    const { name, version, license } = JSON.parse(readFileSync(join(path, "package.json"), "utf8"));
    const files = globSync(legalFiles, { cwd: path, caseSensitiveMatch: false }).sort();
    if (!license && files.length === 0) throw new Error(`${name} is bundled, and has no licence.`);
    const heading = `${name} ${version}, under ${license ?? "this licence"}\n`;
    const texts = files.map((file) => readFileSync(join(path, file), "utf8"));
    writeFileSync(join(folder, `${name.replace("/", "-")}@${version}.txt`), [heading, ...texts].join("\n"));
  }
}
