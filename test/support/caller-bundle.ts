// A program that has bundled Lockstep into itself, as services do, in a folder with no packages.
import { build } from "esbuild";
import { execFile } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect } from "vitest";
import { cleanEnv, inCheckout } from "./command.js";
import { scratch } from "./scratch.js";

/** Runs Node in `cwd`, and gives the JSON that it prints. It must print nothing else. */
export async function runNode(args, cwd, env = {}) {
  const options = { cwd, env: { ...cleanEnv(), NODE_PATH: undefined, ...env } };
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, options);
  expect(stderr).toBe("");
  return JSON.parse(stdout);
}

/** Returns the path of the bundle of `source`, which is made with no option but the platform and the format. */
export async function bundleCaller(source, format) {
  const project = scratch({ "main.js": source });
  for (const name of ["package.json", "dist"]) {
    cpSync(inCheckout(name), join(project, "node_modules/lockstep", name), { recursive: true });
  }
  const outfile = join(scratch(), format === "esm" ? "main.mjs" : "main.cjs");
  const { warnings } = await build({
    entryPoints: [join(project, "main.js")],
    nodePaths: [inCheckout("node_modules")],
    outfile,
    bundle: true,
    platform: "node",
    format,
    logLevel: "silent",
  });
  expect(warnings).toEqual([]);
  return outfile;
}
