// Lockstep as a part of someone else's program: inside its bundle, and loading no more than is used.
import { parquetWriteBuffer } from "hyparquet-writer";
import { tableFromArrays, tableToIPC } from "@uwdata/flechette";
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test } from "vitest";
import { bundleCaller, runNode } from "../support/caller-bundle.js";
import { inCheckout, lockstep } from "../support/command.js";
import { lacksS3, startS3 } from "../support/s3.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [2], pool: 1 });

const line = "x,y\n1,3\n2,5\n4,9\n";
const fitted = { coefficients: [expect.closeTo(2)], intercept: expect.closeTo(1) };
const job = `
import { iterative } from "lockstep";
import { z } from "zod";
export default iterative({
  params: z.object({ factor: z.number() }),
  init: () => ({ model: 0 }),
  compute: (_data, _model, ctx): number => ctx.params.factor,
  combine: (a, b) => a + b,
  update: (total) => ({ result: total }),
});`;

/** Its argument is a job, the job's options and perhaps a folder to download into. */
const serviceImporting = (specifier) => `
import { Client, LockstepError } from ${JSON.stringify(specifier)};
async function serve([job, options, folder]) {
  const client = new Client();
  try {
    const { jobId } = await client.submit(job, options);
    const final = await client.wait(jobId);
    if (folder) await client.download(jobId, folder);
    return final;
  } catch (error) {
    if (!(error instanceof LockstepError)) throw error;
    return { code: error.code, message: error.message };
  } finally {
    client.close();
  }
}
serve(JSON.parse(process.argv[2])).then((answer) => console.log(JSON.stringify(answer)));`;

/** Each process finds its own folder at this path, so the cluster cannot see the input. */
const regression = ["linear-regression", { inputs: ["/proc/self/cwd/line.csv"], params: { label: "y" } }];
const twice = (factor) => ({ partitions: 2, params: { factor } });

function install(folder, target = inCheckout("")) {
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(target, join(folder, "node_modules/lockstep"));
  return folder;
}

describe.for(["esm", "cjs"])("inside a bundle in %s", (format) => {
  async function bundledService() {
    const program = await bundleCaller(serviceImporting("lockstep/client"), format);
    return (cwd, request, env) => runNode([program, JSON.stringify(request)], cwd, { ...cluster.clientEnv, ...env });
  }

  test("the client uploads an input, runs a built-in and downloads its output", async () => {
    const ask = await bundledService();
    const folder = scratch({ "line.csv": line });
    const { jobId, result } = await ask(folder, [...regression, "model"]);
    expect(result).toMatchObject(fitted);
    expect(readdirSync(join(cluster.storage, "jobs", jobId, "inputs"))).toHaveLength(1);
    expect(readdirSync(join(folder, "model"))).toContain("model.json");
  });

  test("the client submits a ready bundle, and commands with their files", async () => {
    const ask = await bundledService();
    const commands = "groups:\n  - name: a\n    command: [grep, hello, words/a.txt]\n    files: [words]\n";
    const folder = scratch({ "job.ts": job, "job.yaml": commands, "words/a.txt": "hello" });
    await lockstep(["bundle", "job.ts"], { cwd: folder });
    expect(await ask(folder, ["job.bundle.mjs", twice(4)])).toMatchObject({ result: 8 });
    expect(await ask(folder, ["job.bundle.mjs", twice("four")])).toMatchObject({
      state: "FAILED",
      error: expect.stringContaining("factor"),
    });
    expect(await ask(folder, ["job.yaml"])).toMatchObject({ state: "SUCCEEDED" });
  });

  test("the client compiles and checks a job file with an installed package, or says that it needs one", async () => {
    const ask = await bundledService();
    const alone = join(scratch({ "job.ts": job }), "job.ts");
    expect(await ask(scratch(), [alone, twice(1)])).toEqual({
      code: "invalid",
      message: expect.stringMatching(/job\.ts must be compiled.* Install lockstep.*`lockstep bundle`/),
    });
    expect(await ask(install(scratch()), [alone, twice(2)])).toMatchObject({ result: 4 });

    const project = install(scratch({ "jobs/job.ts": job }));
    expect(await ask(scratch(), [join(project, "jobs/job.ts"), twice(3)])).toMatchObject({ result: 6 });
    expect(await ask(project, ["jobs/job.ts", twice("three")])).toEqual({
      code: "invalid",
      message: expect.stringContaining("factor"),
    });
  });

  test("an installed package of another version compiles a job file, and is not asked to judge it", async () => {
    const ask = await bundledService();
    const other = scratch({
      "package.json": JSON.stringify({ name: "lockstep", version: "99.0.0", main: "dist/index.js" }),
      "dist/index.js": "",
      "dist/check-bundle.js": 'require("node:worker_threads").parentPort.postMessage("Refused.");',
    });
    symlinkSync(inCheckout("node_modules"), join(other, "node_modules"));
    expect(await ask(install(scratch({ "job.ts": job }), other), ["job.ts", twice(5)])).toMatchObject({ result: 10 });
  });

  test.skipIf(lacksS3())("the client downloads into S3, with the keys of an AWS profile", async () => {
    const ask = await bundledService();
    const s3 = await startS3();
    onTestFinished(() => s3.stop());
    const { LOCKSTEP_S3_ACCESS_KEY_ID: id, LOCKSTEP_S3_SECRET_ACCESS_KEY: key, ...env } = s3.env;
    const credentials = `[default]\naws_access_key_id = ${id}\naws_secret_access_key = ${key}\n`;
    const folder = scratch({ "line.csv": line, ".aws/credentials": credentials });
    const answer = await ask(folder, [...regression, `s3://${s3.bucket}/model`], { ...env, HOME: folder });
    expect(answer).toMatchObject({ result: fitted });
    const { Contents } = await s3.api.listObjectsV2({ Bucket: s3.bucket });
    expect(Contents.map(({ Key }) => Key)).toContain("model/model.json");
  });

  test("runLocal reads each input format, and both entry points load a model", async () => {
    const program = await bundleCaller(
      `import { readFileSync } from "node:fs";
      import { iterative, loadModel, runLocal } from "lockstep";
      import { loadModel as loadParsed } from "lockstep/model";
      const job = iterative({
        load: (partition) => partition.columns(["x"]),
        init: () => ({ model: 0 }),
        compute: ({ x }) => x.reduce((a, b) => a + b, 0),
        combine: (a, b) => a + b,
        update: (total) => ({ result: total }),
      });
      async function main() {
        const { result } = await runLocal(job, { inputs: ["data/*"], partitions: 3 });
        const legacy = await runLocal(job, { inputs: ["legacy.csv"], inputOptions: { encoding: "shift_jis" } });
        const models = [await loadModel("model"), await loadParsed(JSON.parse(readFileSync("model/model.json", "utf8")))];
        return [result, legacy.result, ...models.map((model) => model.predict({ x: 10 }).prediction)];
      }
      main().then((answer) => console.log(JSON.stringify(answer)));`,
      format,
    );
    const folder = scratch({
      "line.csv": line,
      "legacy.csv": Buffer.from("x,name\n7,\x82\xa0\n", "latin1"),
      "data/a.csv": "x\n1\n",
      "data/b.jsonl.gz": gzipSync('{"x":2}\n'),
      // One frame with one block, which is stored as it is.
      "data/c.csv.zst": Buffer.from("\x28\xb5\x2f\xfd\x20\x05\x29\x00\x00x\n16\n", "latin1"),
      "data/d.parquet": Buffer.from(parquetWriteBuffer({ columnData: [{ name: "x", data: [4], type: "DOUBLE" }] })),
      "data/e.arrow": tableToIPC(tableFromArrays({ x: Float64Array.of(8) }), { format: "file" }),
    });
    await cluster.run(regression[0], {
      ...regression[1],
      inputs: [join(folder, "line.csv")],
      output: join(folder, "model"),
    });
    expect(await runNode([program], folder)).toEqual([31, 7, expect.closeTo(21), expect.closeTo(21)]);
  });
});

test("the client loads nothing of Kubernetes, S3 or esbuild until it is used", async () => {
  const folder = scratch({
    "line.csv": line,
    "job.ts": job,
    "main.mjs": serviceImporting(pathToFileURL(inCheckout("dist/client.js")).href),
    "hooks.mjs": `import { appendFileSync } from "node:fs";
      export function load(url, context, next) {
        appendFileSync("loaded.txt", url + "\\n");
        return next(url, context);
      }`,
    // The hook sees only what is imported, and the cache has what is required.
    "record.mjs": `import { appendFileSync } from "node:fs";
      import { createRequire, register } from "node:module";
      register("./hooks.mjs", import.meta.url);
      process.on("exit", () => appendFileSync("loaded.txt", Object.keys(createRequire(import.meta.url).cache).join("\\n")));`,
  });
  async function loadedFor(request, env) {
    writeFileSync(join(folder, "loaded.txt"), "");
    const args = ["--import", "./record.mjs", "main.mjs", JSON.stringify(request)];
    const answer = await runNode(args, folder, { ...cluster.clientEnv, ...env });
    const paths = readFileSync(join(folder, "loaded.txt"), "utf8").replaceAll(inCheckout(""), "");
    return { answer, heavy: [...new Set(paths.match(/kubernetes|aws-sdk|smithy|esbuild/g))] };
  }
  expect(await loadedFor([...regression, "model"])).toMatchObject({ answer: { result: fitted }, heavy: [] });
  expect(await loadedFor(["job.ts", twice(1)])).toMatchObject({ answer: { result: 2 }, heavy: ["esbuild"] });
  // The settings are checked once the SDK is loaded, and before any call.
  expect(await loadedFor([...regression, "s3://bucket/model"], { LOCKSTEP_S3_ENDPOINT: "no URL" })).toMatchObject({
    answer: { code: "invalid" },
    heavy: ["aws-sdk"],
  });
});
