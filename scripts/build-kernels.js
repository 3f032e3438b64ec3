// Compiles the AssemblyScript kernels into a TypeScript module that holds the WebAssembly bytes, so that they travel
// with any bundle that imports them.
import { Buffer } from "node:buffer";
import { mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const sources = fileURLToPath(new URL("../engine/kernels/assembly", import.meta.url));
const output = fileURLToPath(new URL("../engine/kernels/generated/wasm.ts", import.meta.url));

const modifiedMs = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

async function compile() {
  const { default: asc } = await import("assemblyscript/asc");
  const { default: binaryen } = await import("assemblyscript/binaryen");
  // Inlining by size does the work of @inline, which the formatter and the linter cannot parse.
  binaryen.setAlwaysInlineMaxSize(400);
  let binary;
  // Relaxed SIMD stays off: its results differ between processors.
  const options = "--enable simd --runtime stub --importMemory --noAssert --optimizeLevel 3 --shrinkLevel 0".split(" ");
  const { error, stderr } = await asc.main(["index.ts", "--baseDir", sources, "--outFile", "out.wasm", ...options], {
    writeFile(_name, contents) {
      binary = contents;
    },
  });
  if (error) {
    console.error(stderr.toString() || error.message);
    process.exit(1);
  }
  return Buffer.from(binary);
}

const inputs = [fileURLToPath(import.meta.url), ...readdirSync(sources).map((name) => join(sources, name))];
if (inputs.some((path) => modifiedMs(path) >= modifiedMs(output))) {
  const base64 = (await compile()).toString("base64");
  mkdirSync(dirname(output), { recursive: true });
  writeFileSync(output, `// Made by scripts/build-kernels.js.\nexport const wasmBase64: string = "${base64}";\n`);
}
