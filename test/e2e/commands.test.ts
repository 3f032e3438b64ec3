import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { inCheckout, lockstep, startCommand } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { freePort } from "../support/ports.js";
import { createProbe, probeJob } from "../support/probe.js";
import { scratch } from "../support/scratch.js";

describe("`run`", () => {
  test("trains the example, on more cores than the machine has, and leaves no file", async () => {
    const temporary = scratch();
    const { status, json } = await lockstep(
      ["run", inCheckout("examples/line-fit.ts"), "--containers", 2, "--threads", 64, "--json"],
      { env: { TMPDIR: temporary } },
    );
    expect(status).toBe(0);
    expect(json.result).toEqual({ slope: expect.closeTo(3, 2), intercept: expect.closeTo(2, 2) });
    expect(readdirSync(temporary)).toEqual([]);
  });

  test("shows the superstep, the latest metrics and who is missing, on standard error", async () => {
    const probe = createProbe({ holds: ["compute-5-0"] });
    const run = startCommand(["run", probeJob, "--containers", 2, "--param", `folder=${probe.folder}`]);
    await run.printed(/^superstep 5 .*model -?[\d.]+ +Superstep 5 is waiting for partitions 0-3 /m);
    expect(run.output.stdout).toBe("");
    probe.release("compute-5-0");
    expect((await run.ended).stderr).toMatch(/succeeded after 10 supersteps\./);
  });

  test("logs pino JSON with the job and trace ids from all four services", async () => {
    const { stderr, json } = await lockstep(["run", jobWith(""), "--containers", 1, "--log-level", "debug", "--json"]);
    const entries = stderr
      .split("\n")
      .filter((line) => line.startsWith("{"))
      .map((line) => JSON.parse(line));
    const authors = entries
      .filter(({ jobId, traceId }) => jobId === json.jobId && traceId === json.traceId)
      .map(({ service }) => service);
    expect(new Set(authors)).toEqual(new Set(["sync-barrier", "resource-manager", "application-master", "worker"]));
  });
});

describe("a wrong request exits with 2 and the cause", () => {
  const files = {
    "table.csv": "a,b,target\n1,2,0\n3,4,1\n",
    "broken.ts": "export default {\n  init: (,\n};",
    "shapeless.ts": "export const job = 1;",
    "misspelt.ts": 'import { iterative } from "lockstep";\nexport default iterative({ int() {} });',
  };
  const train = ["run", "logistic-regression", "--input", "table.csv", "--param", "label=target"];

  test.for([
    [
      ["run", "absent.ts"],
      /^absent\.ts is neither a file nor a built-in job\. The built-ins are .*logistic-regression/,
    ],
    [["run", "broken.ts"], /does not compile\.\n\S+broken\.ts:2:10: Unexpected ","/],
    [["run", "shapeless.ts"], /must end in `export default /],
    [["run", "misspelt.ts"], /does not take "int"[^]*misspelt\.ts:2:/],
    [["run", "logistic-regression", "--input", "absent.csv", "--param", "label=target"], /absent\.csv/],
    [["run", "logistic-regression", "--input", "table.csv", "--param", "label=class"], /"class".*"?a"?, "?b"?/],
    [["run", "logistic-regression", "--input", "table.csv"], /--param label=/],
    [[...train, "--param", "lambda=1"], /^Unknown parameter "lambda"\. The job takes .*l2/],
    [[...train, "--file", "side=absent.txt"], /absent\.txt/],
    [[...train, "--output", ".", "--overwrite"], /holds the current folder/],
    [
      [...train, "--containers", "0"],
      /--containers <n>' argument '0' is invalid\. It must be a whole number of at least 1/,
    ],
    [[...train, "--partitions", "100000"], /at most 16384 partitions/],
    [[...train, "--memory", "512"], /--memory must be at least 128Mi/],
    [[...train, "--timeout", "10"], /a time with its unit/],
    [[...train, "--contaners", "2"], /unknown option '--contaners'\n\(Did you mean --containers\?\)/],
    [[...train, "--redis", "localhost"], /redis:\/\//],
    [["submit", "logistic-regression"], /^Set LOCKSTEP_ADDRESS/],
    [["serve", "worker", "--storage", "."], /^Set LOCKSTEP_SERVICE_TOKEN/],
  ])("%j", async ([args, message]) => {
    expect(await lockstep(args, { cwd: scratch(files) })).toMatchObject({
      status: 2,
      stdout: "",
      stderr: expect.stringMatching(message),
    });
  });

  test("a Redis that is not there", async () => {
    const { status, stderr } = await lockstep([...train, "--redis", `redis://:secret@127.0.0.1:${await freePort()}`], {
      cwd: scratch(files),
    });
    expect([status, /Redis/.test(stderr), stderr.includes("secret")]).toEqual([2, true, false]);
  });
});

describe("bad data fails the job with its place", () => {
  const train = (text) => {
    const input = join(scratch({ "sales.csv": text }), "sales.csv");
    return lockstep([
      "run",
      "logistic-regression",
      "--input",
      input,
      "--param",
      "label=sold",
      "--containers",
      2,
      "--json",
    ]);
  };

  test("a bad cell far down the file", async () => {
    const { status, json } = await train(`price,sold\n${"1.5,0\n2.5,1\n".repeat(20_000)}cheap,1\n3,0\n`);
    expect(status).toBe(1);
    expect(json.error).toContain('sales.csv line 40002, column "price": "cheap" is not a number.');
  });

  test("an input with no rows", async () => {
    expect((await train("price,sold\n")).stderr).toContain("The input has no rows.");
  });
});
