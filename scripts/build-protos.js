// Writes proto/generated: the messages' types with an index of them, their codecs, and each service's methods.
// Parsing the .proto files at run time would take a quarter of a container's start.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import protobuf from "protobufjs";

const out = "proto/generated";
const files = readdirSync("proto/lockstep/v1").map((name) => `lockstep/v1/${name}`);
const healthProto = "node_modules/grpc-health-check/proto/health/v1/health.proto";
const run = (tool, ...args) => execFileSync(`node_modules/.bin/${tool}`, args.flat(), { stdio: "inherit" });

function writeCodecs() {
  const without = ["create", "verify", "delimited", "typeurl", "comments", "service"].map((part) => `--no-${part}`);
  const target = ["--target=static-module", "--wrap=es6", "--root=lockstep", "--path=proto", `--out=${out}/codecs.js`];
  run("pbjs", target, without, files, healthProto);
  const code = readFileSync(`${out}/codecs.js`, "utf8");
  const importLine = /^import .* from "protobufjs\/minimal.*$/m;
  writeFileSync(`${out}/codecs.js`, code.replace(importLine, 'import $protobuf from "protobufjs/minimal.js";'));
  writeFileSync(
    `${out}/codecs.d.ts`,
    [
      "export const lockstep: { v1: Record<string, unknown> };",
      "export const grpc: { health: { v1: Record<string, unknown> } };\n",
    ].join("\n"),
  );
}

function writeMethods() {
  const root = new protobuf.Root();
  root.resolvePath = (_origin, file) => `proto/${file}`;
  const services = root
    .loadSync(files)
    .lookup("lockstep.v1")
    .nestedArray.filter((each) => each instanceof protobuf.Service)
    .map((service) => [service.name, service.toJSON().methods]);
  writeFileSync(`${out}/methods.ts`, `export const methods = ${JSON.stringify(Object.fromEntries(services))};\n`);
}

function writeTypes() {
  // These options must match those in proto/schema.ts.
  const options = ["--longs=Number", "--enums=String", "--defaults", "--oneofs"];
  const naming = ["--inputTemplate=%sInit", "--outputTemplate=%s", "--importFileExtension=.js"];
  const paths = ["--grpcLib=@grpc/grpc-js", `--outDir=${out}`, "--includeDirs=proto", "--"];
  run("proto-loader-gen-types", options, naming, paths, files);
}

const sources = [...files.map((file) => `proto/${file}`), "proto/lockstep/v1", "scripts/build-protos.js"];
const isFresh =
  existsSync(`${out}/index.ts`) &&
  sources.every((path) => statSync(path).mtimeMs < statSync(`${out}/index.ts`).mtimeMs);

if (!isFresh) {
  rmSync(out, { recursive: true, force: true });
  writeTypes();
  writeCodecs();
  writeMethods();
  const types = readdirSync(`${out}/lockstep/v1`).map((name) => basename(name, ".ts"));
  writeFileSync(`${out}/index.ts`, types.map((name) => `export type * from "./lockstep/v1/${name}.js";\n`).join(""));
}
