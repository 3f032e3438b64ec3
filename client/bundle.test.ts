import { execFileSync } from "node:child_process";
import { readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { bundleFile, layOutBundle } from "../cluster/bundle-folder.js";
import { inCheckout } from "../test/support/command.js";
import { scratch } from "../test/support/scratch.js";
import { bundleJob, isBundle } from "./bundle.js";

/** What `main.mjs` prints once it has been bundled, and its sources are gone. */
async function printedBy(source) {
  const bundle = await bundleJob(join(source, "main.mjs"), []);
  rmSync(source, { recursive: true });
  const folder = scratch();
  await layOutBundle(folder, bundle, new Map());
  return execFileSync(process.execPath, [join(folder, bundleFile)], { encoding: "utf8" }).trim();
}

const inPackage = (name, files, manifest = {}) =>
  Object.fromEntries(
    Object.entries({ "package.json": JSON.stringify({ name, ...manifest }), ...files }).map(([path, content]) => [
      `node_modules/${name}/${path}`,
      content,
    ]),
  );

describe("a package finds the files beside it", () => {
  /** A module that exports `f`, which returns 42. */
  const wasm = Buffer.from("0061736d010000000105016000017f03020100070501016600000a06010400412a0b", "hex");
  const files = { "data/n #1.txt": "42", "lib/n.json": "42", "lib/n.wasm": wasm };
  const cjs = (expression) => ["lib/index.cjs", `const fs = require("fs"); exports.get = () => ${expression};`];
  const esm = (expression) => [
    "lib/index.mjs",
    `import fs from "fs"; import { createRequire } from "module"; export const get = () => ${expression};`,
  ];

  test.for([
    cjs("fs.readFileSync(`${__dirname}/../data/${fs.readdirSync(`${__dirname}/../data`)[0]}`)"),
    cjs('fs.readFileSync(__filename.replace("index.cjs", "n.json"))'),
    cjs('fs.readFileSync(require.resolve("./n.json"))'),
    cjs('["./n.json"].map((name) => require(name))'),
    esm('fs.readFileSync(import.meta.dirname + "/n.json")'),
    esm('fs.readFileSync(new URL(import.meta.resolve("./n.json")))'),
    esm('createRequire(import.meta.filename)("./n.json")'),
    esm(
      'new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync(new URL("n.wasm", import.meta.url)))).exports.f()',
    ),
  ])("in %s: %s", async ([main, code]) => {
    const source = scratch({
      ...inPackage("@a/reader", { ...files, [main]: code }, { main }),
      "main.mjs": 'import { get } from "@a/reader"; console.log(String(get()));',
    });
    expect(await printedBy(source)).toBe("42");
  });

  test("and one that only loads Node's own modules is not copied", async () => {
    const code = 'import { createRequire } from "module"; export const { EOL } = createRequire(import.meta.url)("os");';
    const source = scratch({
      ...inPackage("plain", { "index.mjs": code }, { main: "index.mjs" }),
      "main.mjs": 'import { EOL } from "plain"; console.log(EOL.length);',
    });
    expect(String(await bundleJob(join(source, "main.mjs"), []))).not.toContain("lockstepPackages");
    expect(await printedBy(source)).toBe("1");
  });

  test("and those of the very version that it depends on", async () => {
    const code = 'exports.text = require("fs").readFileSync(require.resolve("data/n.txt"), "utf8");';
    const source = scratch({
      ...inPackage("reader", { "index.js": code }, { dependencies: { data: "2" } }),
      ...inPackage("reader/node_modules/data", { "n.txt": "two" }),
      ...inPackage("data", { "n.txt": "one" }),
      "main.mjs": 'import { text } from "reader"; console.log(text);',
    });
    expect(await printedBy(source)).toBe("two");
  });

  test("so pino can start its transport on a thread, and the bundle is the same each time", async () => {
    const source = scratch({
      "main.mjs": `import pino from "pino";
        pino({ base: null, timestamp: false }, pino.transport({ target: "pino/file" })).info("hello");`,
    });
    symlinkSync(inCheckout("node_modules"), join(source, "node_modules"));
    const twice = await Promise.all([1, 2].map(() => bundleJob(join(source, "main.mjs"), [])));
    expect(Buffer.compare(...twice)).toBe(0);
    expect(JSON.parse(await printedBy(source))).toEqual({ level: 30, msg: "hello" });
  }, 60_000);
});

describe("the job's own code", () => {
  const imports = `import fs from "node:fs"; import path from "node:path"; import { createRequire } from "node:module";
    import { fileURLToPath } from "node:url";`;

  test.for([
    'fs.existsSync(__dirname + "/words.txt")',
    'console.log(new URL("./words.txt", import.meta.url))',
    "const here = path.dirname(fileURLToPath(import.meta.url)); export const later = () => fs.readdirSync(here)",
    "const { dirname } = import.meta; console.log(dirname)",
    'const require = createRequire(import.meta.url); require("./words.json")',
    'console.log(require.resolve("./words.txt"))',
  ])("is refused by its file's name: %s", async (code) => {
    const source = scratch({ "lib/words.mjs": imports + code, "main.mjs": 'export * from "./lib/words.mjs";' });
    await expect(bundleJob(join(source, "main.mjs"), [])).rejects.toMatchObject({
      code: "invalid",
      message: expect.stringMatching(/lib\/words\.mjs looks for files beside itself.*--file NAME=PATH/s),
    });
  });

  test.for([
    'const require = createRequire(import.meta.url); require("node:os").cpus()',
    'createRequire(import.meta.url)("os").cpus()',
    "if (import.meta.url === `file://${process.argv[1]}`) process.exitCode = 0",
    "const __filename = fileURLToPath(import.meta.url); if (process.argv[1] === __filename) process.exitCode = 0",
    "const __dirname = path.dirname(fileURLToPath(import.meta.url))",
    "function unused() { return fs.readdirSync(__dirname); }",
    'if (import.meta.vitest || import.meta.main || typeof __dirname === "number") process.exitCode = 0',
  ])("is let through where it reaches no file: %s", async (code) => {
    expect(await printedBy(scratch({ "main.mjs": `${imports}${code};\nconsole.log("ran");` }))).toBe("ran");
  });
});

test("a bundle is known for one, also one of 0.1.0, and is not bundled again", async () => {
  const source = scratch({ "main.mjs": "#!/usr/bin/env node\nexport default 1;" });
  const [path, bundle] = [join(source, "out.mjs"), await bundleJob(join(source, "main.mjs"), [])];
  writeFileSync(path, bundle);
  expect(Buffer.compare(await bundleJob(path, []), bundle)).toBe(0);
  expect(await isBundle(join(source, "main.mjs"))).toBe(false);
  const uploads = inCheckout("test/formats/0.1.0/data/storage/uploads");
  expect(await Promise.all(readdirSync(uploads).map((id) => isBundle(join(uploads, id))))).toEqual([true, true]);
});
