// Writes the JavaScript in dist/. Node takes longer to find hundreds of small modules than to run them, and every
// container would pay for that twice, so each program is a few files.
import { build } from "esbuild";
import { chmodSync, cpSync, readFileSync, rmSync } from "node:fs";
import { buildLibraries, bundledLibraries } from "./build-libraries.js";
import { writeLicenses } from "./licenses.js";

const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const page = "services/resource-manager/page/browser";

const common = { bundle: true, format: "esm", metafile: true, logLevel: "warning" };
const forNode = {
  ...common,
  splitting: true,
  platform: "node",
  target: "node20",
  // Names stay, for stack traces.
  minifyWhitespace: true,
  lineLimit: 160,
};

async function bundle(options) {
  const { metafile } = await build(options);
  writeLicenses(metafile, "dist/licenses");
}

rmSync("dist", { recursive: true, force: true });
await buildLibraries(forNode);

// Programs in one group share their modules: a job's `lockstep` must be the one that runs it.
const groups = [
  {
    index: "library/index.ts",
    client: "client/index.ts",
    "job-thread": "container/threads/main.ts",
    "check-bundle": "client/check-bundle-thread.ts",
  },
  { cli: "cli/main.ts" },
  { "record-decoder": "services/resource-manager/api/records/decoder-thread.ts" },
  { reflection: "cluster/rpc/reflection-thread.ts" },
  { reaper: "cli/reaper-main.ts" },
  { container: "container/main.ts" },
  { supervisor: "services/worker/command/main.ts" },
];
for (const entryPoints of groups) {
  await bundle({
    ...forNode,
    entryPoints,
    outdir: "dist",
    // As one file, zod loads in a third of the time.
    external: Object.keys(dependencies).filter((name) => name !== "zod"),
    plugins: [bundledLibraries],
  });
}
// A pooled container's made-up job is shaped as a user's bundle is: it has a source map, and imports `lockstep`.
await bundle({
  ...common,
  entryPoints: { "warm-up-job": "container/threads/warm-up-job.ts" },
  outdir: "dist",
  sourcemap: "inline",
  plugins: [
    {
      name: "own-package",
      setup: (bundler) => bundler.onResolve({ filter: /library\/index/ }, () => ({ path: "lockstep", external: true })),
    },
  ],
});
chmodSync("dist/cli.js", 0o755);
cpSync("services/sync-barrier/store/redis/lua", "dist/lua", { recursive: true });

// `lockstep/model` is one file that imports nothing. For this platform, an import of Node's fails the build.
await bundle({
  ...common,
  entryPoints: { model: "sdk/model.ts" },
  outdir: "dist",
  minify: true,
  lineLimit: 160,
  platform: "browser",
  target: "es2023",
});

// The tracking page has its libraries inside, so that it loads nothing from elsewhere.
await bundle({
  ...common,
  entryPoints: ["index.html", "icon.svg", "main.tsx", "main.css"].map((name) => `${page}/${name}`),
  outdir: "dist/public",
  loader: { ".html": "copy", ".svg": "copy" },
  minify: true,
  target: "es2022",
});
