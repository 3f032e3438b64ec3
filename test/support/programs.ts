import { execFileSync } from "node:child_process";
import {
  accessSync,
  constants,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

export const programCache = fileURLToPath(new URL("../../.cache/programs", import.meta.url));
const installTimeoutMs = 600_000;

function isProgram(path) {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

const findIn = (folders, name) => folders.map((folder) => join(folder, name)).find(isProgram);
const onPath = (name) => findIn((process.env.PATH ?? "").split(delimiter).filter(Boolean), name);
const quote = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

function run(command, args, cwd) {
  const env = { ...process.env, LC_ALL: "C" };
  return execFileSync(command, args, { cwd, env, encoding: "utf8", stdio: "pipe", timeout: installTimeoutMs });
}

/** Unpacks the packages and what they lack, instead of installing them: that needs no root, and starts no service. */
function fromDebian(packages, folder) {
  const download = () => {
    const plan = run("apt-get", ["install", "--simulate", "--reinstall", "--no-install-recommends", ...packages]);
    run("apt-get", ["download", ...Array.from(plan.matchAll(/^Inst (\S+)/gm), (match) => match[1])], folder);
  };
  try {
    download();
  } catch {
    run("apt-get", ["update"]);
    download();
  }
  for (const archive of readdirSync(folder)) {
    run("dpkg-deb", ["--extract", archive, "."], folder);
    rmSync(join(folder, archive));
  }
  // Chromium's sound library has a folder of its own.
  const libraries = ["usr/lib", "lib"]
    .map((path) => join(folder, path))
    .filter(existsSync)
    .flatMap((path) => [
      path,
      ...readdirSync(path)
        .filter((name) => name.includes("-linux-"))
        .flatMap((name) => [join(path, name), join(path, name, "pulseaudio")]),
    ]);
  return { folders: ["usr/bin", "usr/sbin", "bin", "sbin"].map((path) => join(folder, path)), libraries };
}

function fromConda(packages, folder) {
  const prefix = join(folder, "env");
  run("micromamba", [
    "create",
    "--yes",
    "--quiet",
    "--prefix",
    prefix,
    "--channel",
    "conda-forge",
    "--override-channels",
    ...packages,
  ]);
  return { folders: [join(prefix, "bin")], libraries: [] };
}

/** The launcher appears last and at once, so an install that was cut short is never taken for a whole one. */
function install({ program: name, within }, fetch, packages, folder, launcher) {
  const record = join(folder, "installed.json");
  if (!existsSync(record)) {
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(folder);
    writeFileSync(record, JSON.stringify(fetch(packages, folder)));
  }
  const { folders, libraries } = JSON.parse(readFileSync(record, "utf8"));
  const program = findIn(within ? [join(folder, within)] : folders, name);
  if (!program) throw new Error(`${packages.join(" ")} has no program of that name.`);
  const setting = libraries.length > 0 ? `export LD_LIBRARY_PATH=${quote(libraries.join(":"))}\n` : "";
  writeFileSync(`${launcher}.new`, `#!/bin/sh\n${setting}exec ${quote(program)} "$@"\n`, { mode: 0o755 });
  renameSync(`${launcher}.new`, launcher);
}

function isAbandoned(lock) {
  try {
    if (Date.now() - statSync(lock).mtimeMs > 2 * installTimeoutMs) return true;
    const pid = Number(readFileSync(lock, "utf8"));
    if (pid > 0) process.kill(pid, 0);
    return false;
  } catch (error) {
    return error.code === "ESRCH";
  }
}

function withLock(lock, action) {
  for (;;) {
    try {
      writeFileSync(lock, String(process.pid), { flag: "wx" });
      break;
    } catch (error) {
      if (error.code !== "EEXIST") throw error;
      if (isAbandoned(lock)) rmSync(lock, { force: true });
      else Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
    }
  }
  try {
    return action();
  } finally {
    rmSync(lock, { force: true });
  }
}

/**
 * The path of a program: from PATH, or else installed into `cache` from the `debian` packages or, failing that, the
 * `conda` ones. Undefined if it cannot be had. It blocks, so that `describe.skipIf` can use it. `program` is its name in
 * the packages, where one of that name on PATH would not do, and `within` its folder there, where that is not a usual one.
 */
export function findProgram(name, { debian = [], conda = [], program = name, within, cache = programCache } = {}) {
  if (process.env.FIRST_TIER) {
    throw new Error(`\`npm test\` may not need ${name}. Move this test to a *.slow.test.ts file, or to test/e2e.`);
  }
  const launcher = join(cache, "bin", name);
  const found = () => onPath(name) ?? (isProgram(launcher) ? launcher : undefined);
  if (found()) return found();

  const sources = [
    { tool: "apt-get", fetch: fromDebian, packages: debian },
    { tool: "micromamba", fetch: fromConda, packages: conda },
  ].filter(({ tool, packages }) => packages.length > 0 && onPath(tool));
  mkdirSync(join(cache, "bin"), { recursive: true });
  return withLock(join(cache, "lock"), () => {
    for (const { tool, fetch, packages } of sources) {
      if (found()) break;
      // Programs of the same packages share one install.
      const folder = join(cache, `${tool}-${packages.join("+")}`);
      process.stderr.write(`Installing ${name} with ${tool} into ${folder}.\n`);
      try {
        install({ program, within }, fetch, packages, folder, launcher);
      } catch (error) {
        process.stderr.write(`Could not install ${name} with ${tool}: ${error.message.trim()}\n`);
        rmSync(folder, { recursive: true, force: true });
      }
    }
    return found();
  });
}
