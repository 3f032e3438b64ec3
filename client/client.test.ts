import { describe, expect, onTestFinished, test } from "vitest";
import { LockstepError } from "../base/errors.js";
import { freePorts } from "../test/support/ports.js";
import { jobChecks, resumeChecks } from "./check-arguments.js";
import { Client } from "./client.js";

const [port] = await freePorts(1);
const settings = { address: `127.0.0.1:${port}`, token: "token", tls: false, patienceMs: 0 };

const samples = {
  text: "1",
  number: 1,
  flag: true,
  texts: ["1"],
  record: { a: "1" },
  signal: new AbortController().signal,
};
const neverRight = [null, NaN, 1n, Symbol("a"), () => 1, new Date(0), new Uint8Array(1)];
const badContents = { texts: [[1], [null], [undefined], new Set(["a"])], record: [{ a: 1 }, { a: null }, new Map()] };

/** All samples but those of the kind that is right. */
function wrongFor(kind) {
  if (kind === "rows") return [...neverRight, "1", 1, true, {}];
  if (kind === "params") return [...neverRight, "1", 1, true, [], new Map(), { a: () => 1 }];
  const others = Object.entries(samples).flatMap(([name, value]) => (name === kind ? [] : [value]));
  return [...neverRight, ...others, ...(badContents[kind] ?? [])];
}

const ofKind = (kind, names) => Object.fromEntries(names.split(" ").map((name) => [name, kind]));
const resume = {
  ...ofKind("number", "containers threads memoryBytes maxSupersteps timeoutMs superstepTimeoutMs"),
  ...ofKind("text", "requestId traceparent"),
  env: "record",
};
const submit = {
  ...resume,
  ...ofKind("number", "minContainers partitions seed priority chaos quorum graceMs"),
  ...ofKind("text", "name partitionBy output outputFormat podTemplate"),
  ...ofKind("texts", "inputs after secrets externals interceptors"),
  ...ofKind("record", "labels tables files inputOptions"),
  ...{ overwrite: "flag", rows: "rows", params: "params" },
};

/** Each method's arguments before its options, and the kind of each option besides `signal`. */
const methods = {
  ...Object.fromEntries(
    ["status", "watch", "wait", "result", "records", "cancel", "delete", "explain"].map((name) => [
      name,
      [["job-1"], {}],
    ]),
  ),
  submit: [["k-means"], submit],
  resume: [["job-1"], resume],
  download: [["job-1", "out"], { overwrite: "flag" }],
  logs: [["job-1"], { follow: "flag", containerId: "text" }],
  jobs: [[], { states: "texts", labels: "record", team: "text" }],
  watchMany: [[["job-1"]], {}],
  teams: [[], {}],
  workers: [[], {}],
  drain: [["worker-1"], { undo: "flag" }],
};

async function codeOf(call) {
  try {
    await (await call())?.[Symbol.asyncIterator]?.().next();
    return "accepted";
  } catch (error) {
    return error instanceof LockstepError ? error.code : error;
  }
}

describe("a wrong argument is invalid", () => {
  test("these tests know every method and option", () => {
    const names = Object.getOwnPropertyNames(Client.prototype);
    expect([...Object.keys(methods), "constructor", "close"].sort()).toEqual(names.sort());
    expect([...Object.keys(submit), "signal"].sort()).toEqual(Object.keys(jobChecks).sort());
    expect([...Object.keys(resume), "signal"].sort()).toEqual(Object.keys(resumeChecks).sort());
  });

  test.for(Object.entries(methods))("for %s", async ([method, [right, options]]) => {
    const client = new Client(settings);
    onTestFinished(() => client.close());
    const calls = [
      ...right.flatMap((given, at) =>
        [undefined, ...wrongFor(Array.isArray(given) ? "texts" : "text")].map((value) => right.with(at, value)),
      ),
      ...wrongFor("none").map((value) => [...right, value]),
      ...Object.entries({ ...options, signal: "signal" }).flatMap(([name, kind]) =>
        wrongFor(kind).map((value) => [...right, { [name]: value }]),
      ),
    ];
    const found = [];
    for (const args of calls) found.push([args, await codeOf(() => client[method](...args))]);
    expect(found.filter(([, code]) => code !== "invalid")).toEqual([]);
  });

  test("for the constructor", async () => {
    const wrong = (name, values) => values.map((value) => ({ ...settings, [name]: value }));
    const tlsParts = ["ca", "cert", "key", "serverName"].flatMap((part) =>
      wrongFor("text").map((value) => ({ [part]: value })),
    );
    for (const options of [
      ...wrongFor("none"),
      ...wrong("address", [...wrongFor("text"), "nowhere"]),
      ...wrong("token", wrongFor("text")),
      ...wrong("patienceMs", [...wrongFor("number"), -1]),
      ...wrong("tls", [...wrongFor("none"), ...tlsParts, { cert: "a" }, { cert: "a", key: "b" }]),
    ]) {
      expect([options, await codeOf(() => new Client(options))]).toEqual([options, "invalid"]);
    }
  });

  test("where its type is right and its value is not, and the message shows no text", async () => {
    const client = new Client(settings);
    onTestFinished(() => client.close());
    const wrong = [
      { seed: 1.5 },
      { inputs: ["a\0"] },
      { inputs: ["-", "-"] },
      { outputFormat: "xml" },
      { partitionBy: "" },
    ];
    for (const options of wrong) expect(await codeOf(() => client.submit("k-means", options))).toBe("invalid");
    expect(await codeOf(() => client.jobs({ states: ["running"] }))).toBe("invalid");
    await expect(client.submit("k-means", { env: "KEY=secret" })).rejects.toThrow(
      /^env must be a plain object, and is a string\.$/,
    );
  });
});
