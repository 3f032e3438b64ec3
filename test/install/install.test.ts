// Installs the tarball of the last commit, which needs the npm registry. The tutorial's test installs from a git URL.
import { execFile } from "node:child_process";
import { readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { inCheckout } from "../support/command.js";
import { scratch } from "../support/scratch.js";
import { userEnv } from "./user-env.js";

const job = `
import { iterative, peers, sum, vertexProgram } from "lockstep";
import { Client, type JobStatus } from "lockstep/client";
import { loadModel } from "lockstep/model";
import * as z from "zod";

export default iterative({
  params: z.object({ rate: z.number().default(0.5) }),
  load: (partition) => ({ rows: partition.index }),
  init: () => ({ model: { total: 0 } }),
  compute(data, model, ctx) {
    // @ts-expect-error The parameters are the schema's.
    void ctx.params.absent;
    // @ts-expect-error The data is what load returned.
    void data.absent;
    return data.rows * ctx.params.rate + model.total;
  },
  combine: (a, b) => a + b,
  update: (total) => ({ result: total.toFixed(1) }),
});

export const ranks = peers({ run: async (peer) => (await peer.allReduce(peer.rank, sum)).toFixed() });
export const graph = vertexProgram({ initial: () => 0, compute: (vertex) => void vertex.value.toFixed() });
export const score = async (json: object) => (await loadModel(json)).predict({ x: 1 }).probability?.toFixed();
export const submit = (): Promise<JobStatus> => new Client().submit("job.ts", { inputs: ["a.csv"] });
`;
const compilerOptions = { strict: true, module: "NodeNext", target: "ES2023", noEmit: true, types: [] };
const maxInstallMegabytes = 80;

async function run(cwd, program, ...args) {
  const { stdout } = await promisify(execFile)(program, args, { cwd, env: userEnv() }).catch((error) => {
    throw new Error(`${error.message}${error.stdout}`);
  });
  return stdout;
}

async function packed() {
  const folder = scratch();
  await run(folder, "git", "clone", "--quiet", inCheckout(""), ".");
  symlinkSync(inCheckout("node_modules"), join(folder, "node_modules"));
  await run(folder, "npm", "pack");
  return join(
    folder,
    readdirSync(folder).find((name) => name.endsWith(".tgz")),
  );
}

test("the tarball installs into an empty folder, trains a model and types a job", async () => {
  const files = { "package.json": '{ "type": "module" }', "job.ts": job, "line.csv": "x,y\n1,3\n2,5\n4,9\n" };
  const folder = scratch({ ...files, "tsconfig.json": JSON.stringify({ compilerOptions }) });
  await run(folder, "npm", "install", await packed());

  const shipped = readdirSync(join(folder, "node_modules/lockstep"), { recursive: true });
  expect(
    shipped.filter((path) => /\.test\.|fixtures|(?<!\.d)\.ts$/.test(path) && !path.includes("node_modules")),
  ).toEqual([]);
  expect(readdirSync(join(folder, "node_modules"))).not.toContain("typescript");
  expect(readdirSync(join(folder, "node_modules"))).not.toContain("assemblyscript");
  expect(Number.parseInt(await run(folder, "du", "-sm", "node_modules"))).toBeLessThanOrEqual(maxInstallMegabytes);
  for (const name of ["@aws-sdk-client-s3", "@kubernetes-client-node", "@opentelemetry-sdk-node", "uplot", "zod"]) {
    expect(shipped).toContainEqual(expect.stringContaining(`dist/licenses/${name}@`));
  }
  // The checkout has every package, so only here would a library show that it needs one that is not installed.
  const libraries = shipped.filter((path) => path.startsWith("dist/libraries/"));
  const imports = libraries.map((path) => `import "./node_modules/lockstep/${path}";`);
  await run(folder, process.execPath, "--input-type=module", "--eval", imports.join(""));

  const lockstep = async (words) =>
    JSON.parse(await run(folder, "npx", "--no", "lockstep", "run", ...words.split(" "), "--json"));
  const { result } = await lockstep("linear-regression --input line.csv --param label=y");
  expect(result).toMatchObject({ coefficients: [expect.closeTo(2)], intercept: expect.closeTo(1) });
  expect((await lockstep("job.ts --partitions 4")).result).toBe("3.0");
  expect(await run(folder, process.execPath, inCheckout("node_modules/typescript/bin/tsc"))).toBe("");
});
