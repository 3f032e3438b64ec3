// Bundles the tracking page with its plotting library, so that it loads nothing from outside.
import { build } from "esbuild";

const page = "services/resource-manager/page";

await build({
  entryPoints: ["index.html", "icon.svg", "main.ts", "main.css"].map((name) => `${page}/browser/${name}`),
  outdir: `dist/${page}/public`,
  loader: { ".html": "copy", ".svg": "copy" },
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  logLevel: "warning",
});
