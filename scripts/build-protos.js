// Writes proto/generated: the messages' types, and an index of them.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename } from "node:path";

const out = "proto/generated";
const files = readdirSync("proto/lockstep/v1").map((name) => `lockstep/v1/${name}`);
const sources = [...files.map((file) => `proto/${file}`), "proto/lockstep/v1", "scripts/build-protos.js"];
const isFresh =
  existsSync(`${out}/index.ts`) &&
  sources.every((path) => statSync(path).mtimeMs < statSync(`${out}/index.ts`).mtimeMs);

if (!isFresh) {
  rmSync(out, { recursive: true, force: true });
  // These options must match those in proto/schema.ts.
  const options = ["--longs=Number", "--enums=String", "--defaults", "--oneofs"];
  const naming = ["--inputTemplate=%sInit", "--outputTemplate=%s", "--importFileExtension=.js"];
  const paths = ["--grpcLib=@grpc/grpc-js", `--outDir=${out}`, "--includeDirs=proto", "--"];
  execFileSync("node_modules/.bin/proto-loader-gen-types", [...options, ...naming, ...paths, ...files], {
    stdio: "inherit",
  });

  const types = readdirSync(`${out}/lockstep/v1`).map((name) => basename(name, ".ts"));
  writeFileSync(`${out}/index.ts`, types.map((name) => `export type * from "./lockstep/v1/${name}.js";\n`).join(""));
}
