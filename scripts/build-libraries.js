// Bundles some libraries into dist/libraries, once for all programs. Each is loaded only when it is imported.
import { build } from "esbuild";
import { cpSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { writeLicenses } from "./licenses.js";

const libraries = [
  // Installed as packages, these and what they depend on take over 120 MB.
  "@aws-sdk/client-s3",
  "@aws-sdk/lib-storage",
  "@kubernetes/client-node",
  "@opentelemetry/context-async-hooks",
  "@opentelemetry/exporter-prometheus",
  "@opentelemetry/sdk-metrics",
  "@opentelemetry/sdk-node",
  "@opentelemetry/sdk-trace",
  // These need `require` or `import.meta`, and a caller's bundle has only one of the two.
  "@grpc/grpc-js",
  "tinyglobby",
  "yaml",
  "yauzl",
];

const require = createRequire(import.meta.url);
const fileNameOf = (library) => library.replace("@", "").replace("/", "-");

/** Node finds no names in a CommonJS module that is bundled, so each entry point lists those of its library. */
const entryPoints = {
  name: "entry-points",
  setup(bundler) {
    bundler.onResolve({ filter: /^library:/ }, ({ path }) => ({ path: path.split(":")[1], namespace: "library" }));
    bundler.onLoad({ filter: /./, namespace: "library" }, ({ path }) => {
      const names = Object.keys(require(path)).filter((name) => name !== "default");
      return { contents: `export const { ${names.join(", ")} } = require("${path}");`, resolveDir: "." };
    });
  },
};

/** An ES module has no `require` for Node's own modules, and in a caller's bundle it may have no URL to make one from. */
const nodeModules = {
  name: "node-modules",
  setup(bundler) {
    bundler.onResolve({ filter: /^[a-z][\w:/]*$/ }, ({ path, kind }) =>
      kind === "require-call" && isBuiltin(path) ? { path, namespace: "builtin" } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule("${path}");`,
    }));
  },
};

/** Points a program's imports of the libraries at their bundles. */
export const bundledLibraries = {
  name: "bundled-libraries",
  setup(bundler) {
    bundler.onResolve({ filter: new RegExp(`^(${libraries.join("|")})$`) }, ({ path }) => ({
      path: `./libraries/${fileNameOf(path)}.js`,
      external: true,
    }));
  },
};

/** What `import()` gives for a chunk of CommonJS has only a default export, which would fail no sooner than its use. */
function checkLazyChunks({ inputs, outputs }) {
  const broken = Object.values(outputs).find(({ entryPoint }) => inputs[entryPoint]?.format === "cjs");
  if (broken) throw new Error(`${broken.entryPoint} is CommonJS, and a library loads it with import().`);
}

const cache = ".cache/libraries";
const modifiedMs = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

async function fillCache(options) {
  rmSync(cache, { recursive: true, force: true });
  const { metafile } = await build({
    ...options,
    entryPoints: libraries.map((library) => ({ in: `library:${library}`, out: fileNameOf(library) })),
    outdir: `${cache}/dist/libraries`,
    // The ES modules of the AWS SDK and of OpenTelemetry are those that can be split.
    mainFields: ["module", "main"],
    // grpc-js needs it only to serve channelz and ORCA, which Lockstep does not.
    external: ["@grpc/proto-loader"],
    plugins: [entryPoints, nodeModules],
  });
  checkLazyChunks(metafile);
  writeLicenses(metafile, `${cache}/dist/licenses`);
  writeFileSync(`${cache}/finished`, "");
}

/** Bundling takes longer than all the programs do, so it is repeated only after an install or a change to the build. */
export async function buildLibraries(options) {
  const sources = ["node_modules/.package-lock.json", ...readdirSync("scripts").map((name) => `scripts/${name}`)];
  if (sources.some((path) => modifiedMs(path) >= modifiedMs(`${cache}/finished`))) await fillCache(options);
  cpSync(`${cache}/dist`, "dist", { recursive: true });
}
