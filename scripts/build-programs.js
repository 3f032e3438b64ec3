// Writes the JavaScript in dist/. Node takes longer to find hundreds of small modules than to run them, and every
// container would pay for that twice, so each program is a few files.
import { build } from "esbuild";
import { chmodSync, cpSync, readFileSync, rmSync } from "node:fs";

const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const page = "services/resource-manager/page/browser";

rmSync("dist", { recursive: true, force: true });

// Programs in one group share their modules: a job's `lockstep` must be the one that runs it.
const groups = [
  {
    index: "sdk/index.ts",
    client: "client/index.ts",
    "job-thread": "container/threads/main.ts",
    "check-bundle": "client/check-bundle-thread.ts",
  },
  { cli: "cli/main.ts" },
  { reaper: "cli/reaper-main.ts" },
  { container: "container/main.ts" },
  { supervisor: "services/worker/command/main.ts" },
];
for (const entryPoints of groups) {
  await build({
    entryPoints,
    outdir: "dist",
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20",
    // Names stay, for stack traces.
    minifyWhitespace: true,
    lineLimit: 160,
    // As one file, zod loads in a third of the time.
    external: Object.keys(dependencies).filter((name) => name !== "zod"),
    logLevel: "warning",
  });
}
chmodSync("dist/cli.js", 0o755);
cpSync("services/sync-barrier/store/redis/lua", "dist/lua", { recursive: true });

// `lockstep/model` is one file that imports nothing. For this platform, an import of Node's fails the build.
await build({
  entryPoints: { model: "sdk/model.ts" },
  outdir: "dist",
  bundle: true,
  minify: true,
  lineLimit: 160,
  format: "esm",
  platform: "browser",
  target: "es2023",
  logLevel: "warning",
});

// The tracking page has its plotting library inside, so that it loads nothing from elsewhere.
await build({
  entryPoints: ["index.html", "icon.svg", "main.ts", "main.css"].map((name) => `${page}/${name}`),
  outdir: "dist/public",
  loader: { ".html": "copy", ".svg": "copy" },
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  logLevel: "warning",
});

for (const [name, file] of Object.entries({ zod: "LICENSE", uplot: "LICENSE" })) {
  cpSync(`node_modules/${name}/${file}`, `dist/licenses/${name}.txt`);
}
