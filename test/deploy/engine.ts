// Stands in for a container engine. Each program gets a host on the network, a read-only root that holds only its
// image's files and its mounts, a process namespace in which it is process 1, and a user other than root.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import {
  chmodSync,
  chownSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { lacks } from "../support/availability.js";
import { inCheckout } from "../support/command.js";
import { signal } from "../support/processes.js";
import { createNetwork, findIp } from "../support/network.js";
import { findProgram, programCache } from "../support/programs.js";
import { findRedis } from "../support/redis.js";
import { findSeaweed } from "../support/s3.js";
import { readImage } from "./image.js";

const findBubblewrap = () => findProgram("bwrap", { debian: ["bubblewrap"], conda: ["bubblewrap"] });
const programs = () => ({
  node: process.execPath,
  tini: findProgram("tini", { debian: ["tini"], conda: ["tini"] }),
  "redis-server": findRedis(),
  weed: findSeaweed(),
});

export const lacksEngine = () =>
  lacks("root on Linux", process.platform === "linux" && process.getuid() === 0) ||
  Object.entries({ ip: findIp(), bwrap: findBubblewrap(), ...programs() }).some(([name, path]) => lacks(name, path));

/** The folders above a mount would otherwise be for root alone. */
const bind = ({ source, target = source, isReadOnly }) => [
  ...["--perms", "0755", "--dir", dirname(target)],
  ...[isReadOnly ? "--ro-bind" : "--bind", source, target],
];

/** At its own path the cache could lie under a container's mount, as it does in a checkout under /tmp. */
const cacheInside = "/opt/programs";

/** A launcher names the cache, so a container gets a copy in `folder` that names `cacheInside`. */
function runnableInside(program, folder) {
  if (!program.startsWith(programCache)) return program;
  const copy = join(folder, basename(program));
  writeFileSync(copy, readFileSync(program, "utf8").replaceAll(programCache, cacheInside), { mode: 0o755 });
  return copy;
}

export async function startEngine() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "lockstep-engine-")));
  chmodSync(folder, 0o755);
  const imageFolder = mkdtempSync(inCheckout(".cache/image-"));
  const [network, lockstep] = [await createNetwork(), readImage(imageFolder)];
  const started = [];

  function volume(name, user = 0) {
    const path = join(folder, "volumes", name);
    if (mkdirSync(path, { recursive: true })) chownSync(path, user, user);
    return path;
  }
  const etc = volume("etc");
  writeFileSync(join(etc, "nsswitch.conf"), "hosts: files\n");
  writeFileSync(join(etc, "host.conf"), "multi on\n");
  const system = [
    ...bind({ source: "/usr", isReadOnly: true }),
    ...bind({ source: programCache, target: cacheInside, isReadOnly: true }),
    ...["bin", "lib", "lib64"].flatMap((name) => ["--symlink", `usr/${name}`, `/${name}`]),
    ...bind({ source: etc, target: "/etc", isReadOnly: true }),
    ...Object.entries(programs()).flatMap(([name, path]) =>
      bind({ source: runnableInside(path, volume("launchers")), target: `/opt/bin/${name}`, isReadOnly: true }),
    ),
    ...["--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm"],
  ];

  function commandLine({ host, name, image, user, mounts, command }) {
    const { mounts: files = [], links = [], ownFolders = [], workFolder = "/" } = image ?? {};
    return [
      ...[`--target=${host.pid}`, "--net", findBubblewrap(), "--die-with-parent", ...system],
      ...["--unshare-pid", "--as-pid-1", "--unshare-uts", "--hostname", name],
      ...ownFolders.flatMap((path) => ["--perms", "0755", "--dir", path]),
      ...links.flatMap(({ target, name }) => ["--symlink", target, `/opt/bin/${name}`]),
      ...[...files, ...mounts].flatMap(bind),
      ...["--remount-ro", "/", "--chdir", workFolder],
      ...["setpriv", `--reuid=${user}`, `--regid=${user}`, "--clear-groups", ...command],
    ];
  }

  const engine = {
    network,
    lockstep,
    volume,
    /** Where tests steer a job from. Only workers should see it. */
    steering: { source: volume("steering", lockstep.user) },

    /** What DNS answers, as pairs of a name and an address. */
    setNames(names) {
      const lines = [["localhost", "127.0.0.1"], ...names].map(([name, address]) => `${address} ${name}\n`);
      writeFileSync(join(etc, "hosts"), lines.join(""));
    },

    /** `image` is `lockstep`, or nothing for a program that needs no files. */
    run(spec) {
      const env = { PATH: "/opt/bin:/usr/bin", HOME: "/home/node", ...spec.image?.env, ...spec.env };
      const child = spawn("nsenter", commandLine(spec), { env, stdio: ["ignore", "pipe", "pipe"] });
      const running = {
        ...spec,
        log: "",
        hasEnded: () => child.exitCode !== null || child.signalCode !== null,
        ended: once(child, "close").then(([status]) => status ?? 137),
        /** To its process 1. */
        signal(name) {
          if (running.hasEnded()) return;
          const first = Number(readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, "utf8"));
          signal(first || child.pid, name);
        },
        /** Runs another command on its host, with its files and settings. */
        exec: (command) =>
          new Promise((resolve) =>
            execFile("nsenter", commandLine({ ...spec, command }), { env }, (error, stdout, stderr) =>
              resolve({ status: error?.code ?? 0, stdout, stderr }),
            ),
          ),
      };
      for (const pipe of [child.stdout, child.stderr]) {
        pipe.on("data", (text) => {
          running.log = (running.log + text).slice(-20_000);
          if (process.env.SHOW_LOGS) process.stderr.write(`${spec.name} ${text}`);
        });
      }
      started.push(running);
      return running;
    },

    lastLogs: () => started.map(({ name, log }) => `== ${name}\n${log.slice(-1_500)}`).join("\n"),

    async stop() {
      for (const running of started) running.signal("SIGKILL");
      await Promise.all(started.map(({ ended }) => ended));
      network.close();
      for (const each of [folder, imageFolder]) rmSync(each, { recursive: true, force: true, maxRetries: 3 });
    },
  };
  engine.setNames([]);
  return engine;
}
