// Runs seeds in a process of their own. The simulator is bundled for it, which spares it a test runner's module loader,
// and turns each lazy import into one that needs no real time.
import { buildSync } from "esbuild";
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

export interface Outcome {
  readonly seed: number;
  /** The first promise that was broken, or what the shipped code threw. */
  readonly failure: string | undefined;
  /** The kinds of fault, recovery and end that the seed has come to. */
  readonly reached: string[];
  /** The simulated time that it took. */
  readonly endMs: number;
  readonly processorMs: number;
  /** Empty unless it is asked for. */
  readonly transcript: string;
}

const pathOf = (relative: string): string => fileURLToPath(new URL(relative, import.meta.url));

/** Like the shipped programs, it lies one folder below package.json. */
const program = pathOf("../../.cache/simulator.js");
let isBuilt = false;

function build(): void {
  const { outputFiles } = buildSync({
    entryPoints: [pathOf("simulate.ts")],
    outfile: program,
    write: false,
    bundle: true,
    packages: "external",
    alias: { "node:fs/promises": pathOf("world/input-files.ts") },
    format: "esm",
    platform: "node",
    target: "node20",
    sourcemap: "inline",
    logLevel: "error",
  });
  // Another run may be starting the program at this moment.
  mkdirSync(pathOf("../../.cache"), { recursive: true });
  writeFileSync(`${program}.${process.pid}`, outputFiles[0].contents);
  renameSync(`${program}.${process.pid}`, program);
  isBuilt = true;
}

/** Calls `heard` with the outcome of each seed, in order. */
export async function runSeeds(
  { firstSeed, count, isTranscribed = false }: { firstSeed: number; count: number; isTranscribed?: boolean },
  heard: (outcome: Outcome) => void,
): Promise<void> {
  if (!isBuilt) build();
  const execArgv = isTranscribed ? ["--enable-source-maps"] : ["--min-semi-space-size=32"];
  const child = fork(program, [JSON.stringify({ firstSeed, count, isTranscribed })], { execArgv });
  let nextSeed = firstSeed;
  child.on("message", (outcome: Outcome) => {
    nextSeed++;
    heard(outcome);
  });
  await Promise.all([once(child, "exit"), once(child, "disconnect")]);
  if (nextSeed < firstSeed + count) throw new Error(`The simulator has died in seed ${nextSeed}.`);
}

export const describeFailure = ({ seed, failure }: Outcome): string =>
  `${failure} Replay it: SIMULATION_SEED=${seed} npx vitest run test/simulation`;

export interface Sweep {
  /** One line for each seed that has failed, with the command that replays it. */
  readonly failures: string[];
  /** How many seeds have come to each kind of event. */
  readonly tally: Map<string, number>;
}

export async function sweep(firstSeed: number, count: number, heard?: (outcome: Outcome) => void): Promise<Sweep> {
  const failures = [];
  const tally = new Map();
  await runSeeds({ firstSeed, count }, (outcome) => {
    if (outcome.failure) failures.push(describeFailure(outcome));
    for (const kind of outcome.reached) tally.set(kind, (tally.get(kind) ?? 0) + 1);
    heard?.(outcome);
  });
  return { failures, tally };
}
