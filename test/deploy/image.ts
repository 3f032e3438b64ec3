// What the last stage of the Dockerfile would ship, taken from this checkout's build.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { inCheckout } from "../support/command.js";

/** As `npm prune --omit=dev` leaves it. `folder` must be on the checkout's file system. */
function prunedModules(folder) {
  const { packages } = JSON.parse(readFileSync(inCheckout("package-lock.json"), "utf8"));
  const kept = Object.keys(packages).filter(
    (path) => /^node_modules\/(@[^/]+\/)?[^/]+$/.test(path) && !packages[path].dev && existsSync(inCheckout(path)),
  );
  mkdirSync(folder, { recursive: true });
  const names = kept.map((path) => path.slice("node_modules/".length));
  execFileSync("cp", ["--archive", "--link", "--parents", ...names, folder], { cwd: inCheckout("node_modules") });
  return folder;
}

export function readImage(folder) {
  const stage = readFileSync(inCheckout("deploy/Dockerfile"), "utf8")
    .split(/^FROM /m)
    .at(-1);
  const all = (pattern) => [...stage.matchAll(new RegExp(`^${pattern}$`, "gm"))].map((match) => match.slice(1));
  const one = (pattern) => all(pattern)[0];
  return {
    mounts: all("COPY --from=build /build/(\\S+) (\\S+)").map(([from, target]) => ({
      source: from === "node_modules" ? prunedModules(join(folder, from)) : inCheckout(from),
      target,
      isReadOnly: true,
    })),
    links: all("RUN ln -s (\\S+) /usr/local/bin/(\\S+)").map(([target, name]) => ({ target, name: basename(name) })),
    ownFolders: one("RUN install -d -o 1000 -g 1000 (.*)")[0].split(" "),
    user: Number(one("USER (\\d+):\\d+")[0]),
    workFolder: one("WORKDIR (.*)")[0],
    env: Object.fromEntries(all("ENV (\\w+)=(.*)")),
    healthCheck: JSON.parse(one("HEALTHCHECK .* CMD (.*)")[0]),
    entrypoint: JSON.parse(one("ENTRYPOINT (.*)")[0]),
  };
}
