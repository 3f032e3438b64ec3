import fc from "fast-check";
import { expect, test } from "vitest";
import { limits } from "../base/limits.js";
import { parseJobFile } from "./job-file.js";
import { YamlError } from "./yaml.js";

const sample = `name: sweep
timeout: 10m
toleratedFailures: 1
env: { MODE: fast }
files: [train.py, ./data/, ../shared/words.txt]
memory: 1Gi
x-common: &common
  cores: 2
  command: [python3, train.py, --rate, 0.10]
groups:
  - { <<: *common, name: trainer, instances: 4, memory: 512Mi }
  - name: server
    priority: -1
    command:
      - ./serve
    env:
      VERSION: 1.10
      DEBUG: no
      EMPTY:
    files:
      - { path: lib/deps.tar.gz, unpack: true }
      - { path: other.py, as: train.py }
`;

const parse = (text) => parseJobFile(Buffer.from(text));

function mistakeIn(text) {
  try {
    parse(text);
  } catch (error) {
    expect(error).toBeInstanceOf(YamlError);
    return error;
  }
  return undefined;
}

test("groups take the job's settings as their defaults, and values stay as they were written", () => {
  const job = parse(sample);
  expect(job).toMatchObject({ name: "sweep", timeoutMs: 600_000, env: [{ name: "MODE", value: "fast" }] });
  const [trainer, server] = job.commands.groups;
  expect(trainer).toMatchObject({ instances: 4, cores: 2, memoryBytes: 2 ** 29, priority: 0 });
  expect(trainer.command).toEqual(["python3", "train.py", "--rate", "0.10"]);
  expect(server).toMatchObject({ instances: 1, cores: 1, memoryBytes: 2 ** 30, priority: -1 });
  expect(server.env.map(({ value }) => value)).toEqual(["1.10", "no", ""]);
  expect(server.files.map(({ name, path }) => [name, path])).toEqual([
    ["data", "./data/"],
    ["words.txt", "../shared/words.txt"],
    ["lib/deps", "lib/deps.tar.gz"],
    ["train.py", "other.py"],
  ]);
});

test.each([
  ["Windows line ends", Buffer.from(sample.replaceAll("\n", "\r\n"))],
  ["a byte order mark", Buffer.from(`\uFEFF${sample}`)],
  ["UTF-16", Buffer.from(`\uFEFF${sample}`, "utf16le")],
  ["big-endian UTF-16", Buffer.from(`\uFEFF${sample}`, "utf16le").swap16()],
  ["a closing document mark", Buffer.from(`${sample}---\n`)],
])("a file with %s reads the same", (_, bytes) => expect(parseJobFile(bytes)).toEqual(parse(sample)));

test.each([
  [
    "timeout: 10m",
    "timeout: 10",
    2,
    'timeout must be a time above 0 with its unit, such as 30s, 10m or 1h30m, and is "10"',
  ],
  ["toleratedFailures", "tolerated_failures", 3, '"tolerated_failures" is not one of the keys name, groups'],
  ["MODE", "LOCKSTEP_MODE", 4, "that name is Lockstep's own"],
  ["./data/", "data, data/more", 5, 'The files "data/more" and "data" overlap'],
  ["memory: 1Gi", "memory: 512", 6, "The memory is 512 bytes, and must be at least 4Mi"],
  ["[python3, train.py, --rate, 0.10]", "python3 train.py", 9, "since no shell reads it"],
  ["[python3, train.py, --rate, 0.10]", "[]", 9, "A command must begin with the program to run"],
  ["0.10]", "*.csv]", 9, '"*.csv" names no anchor'],
  ["instances: 4", "instances: 2.5", 11, "instances must be a whole number from 1 to 4096"],
  ["instances: 4", "instances: 4096", 12, "at most 4096 instances, and this one has 4097"],
  ["name: server", "name: trainer", 12, "Two groups have the name trainer"],
  ["name: server", "name: ../server", 12, "is not a valid name for a group"],
  ["name: server", "cores: 1", 12, "This group needs a name"],
  ["    priority", "\tpriority", 13, "This is not valid YAML"],
  ["- ./serve", "- echo a: b", 15, "in quotes"],
  ["1.10", "!include x", 17, "Unresolved tag"],
  ["DEBUG", "VERSION", 18, 'The key "VERSION" is given twice'],
  ["DEBUG", "DEB\0UG", 18, "bytes that are not text"],
  ["as: train.py", "as: ../train.py", 22, "is not a name inside the working folder"],
  ["as: train.py", "as: /etc/train.py", 22, "is not a name inside the working folder"],
  ["as: train.py }", "as: x }\n---\nname: other", 24, "one YAML document"],
  [sample, "# Nothing yet.", 1, "A job file needs groups"],
])("%j as %j is a mistake on line %i", (from, to, line, message) => {
  expect(mistakeIn(sample.replace(from, to))).toMatchObject({ line, message: expect.stringContaining(message) });
});

const runs = { seed: 5, numRuns: 500 };

function expectJobOrClearMistake(bytes) {
  const mistake = mistakeIn(bytes);
  if (!mistake) return;
  expect(mistake.line).toBeGreaterThanOrEqual(1);
  expect(mistake.line).toBeLessThanOrEqual(bytes.filter((byte) => byte === 10 || byte === 13).length + 1);
  expect(mistake.message).toMatch(/^.{10,500}\.$/s);
}

test("a damaged file gives a job or a clear mistake", () => {
  const insert = fc.oneof(
    fc.uint8Array({ maxLength: 3 }),
    fc.constantFrom(..."[]{}:,-?&*!|>'\"#%@\n\t ", "<<: ", "*common", "&a ", "---\n", "__proto__: ").map(Buffer.from),
  );
  const edits = fc.array(fc.tuple(fc.nat(sample.length), fc.nat(6), insert), { minLength: 1, maxLength: 4 });
  fc.assert(
    fc.property(edits, (list) => {
      let bytes = Buffer.from(sample);
      for (const [at, cut, added] of list)
        bytes = Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + cut)]);
      expectJobOrClearMistake(bytes);
    }),
    { ...runs, numRuns: 2_000 },
  );
});

test("arbitrary bytes, and JSON of any shape, give a job or a clear mistake", () => {
  const key = fc.constantFrom("groups", "name", "command", "env", "files", "path", "as", "memory", "<<", "secrets");
  const json = fc.anything({ key, maxDepth: 4 }).map((value) => Buffer.from(String(JSON.stringify(value))));
  fc.assert(fc.property(fc.oneof(fc.uint8Array({ maxLength: 200 }), json), expectJobOrClearMistake), runs);
});

test("an oversized file is refused unread", () => {
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 2 ** 22 }), fc.nat(255), (excess, byte) => {
      const mistake = mistakeIn(Buffer.alloc(limits.jobFileBytes + excess, byte));
      expect(mistake).toMatchObject({ code: "too-large", message: "The file may be at most 256Ki." });
    }),
    { ...runs, numRuns: 20 },
  );
});

test("nesting of any kind and depth is refused by name", () => {
  const opener = fc.constantFrom("[", "{a: ", "- ", "? ", "[{a: ", "&a [", "- ? ");
  fc.assert(
    fc.property(opener, fc.integer({ min: limits.jobFileDepth + 3, max: 50_000 }), (open, depth) => {
      expect(mistakeIn(open.repeat(depth))).toMatchObject({
        code: "too-large",
        message: expect.stringContaining("nest"),
      });
    }),
    { ...runs, numRuns: 50 },
  );
});

test("an alias bomb is refused by name, and never written out", () => {
  const wrap = fc.constantFrom(
    (aliases) => `[${aliases}]`,
    (aliases) => `{ <<: [${aliases}] }`,
  );
  fc.assert(
    fc.property(wrap, fc.integer({ min: 2, max: 30 }), fc.integer({ min: 20, max: 200 }), (around, width, levels) => {
      const lines = Array.from(
        { length: levels },
        (_, n) => `x-${n + 1}: &a${n + 1} ${around(Array(width).fill(`*a${n}`))}`,
      );
      const mistake = mistakeIn(`x-0: &a0 { k: v }\n${lines.join("\n")}\n${sample}`);
      expect(mistake).toMatchObject({ code: "too-large", message: expect.stringContaining("aliases") });
    }),
    { ...runs, numRuns: 30 },
  );
});

test.each([
  ["aliases of a long text", `x-a: &a ${"x".repeat(100_000)}\nx-b: [${Array(20_000).fill("*a")}]`, "aliases"],
  ["an alias within its anchor", "groups: &a [*a]", "names no anchor"],
  [
    "many keys",
    `env: {${Array.from({ length: 25_000 }, (_, n) => `k${n}: `)}}\ngroups: [{name: a, command: [b]}]`,
    "4096",
  ],
  ["a long number", `memory: ${"1".repeat(200_000)}x`, "must be a size"],
  ["many files for many groups", `files: [${Array(9_000).fill("a")}]\ngroups: [${Array(9_000).fill("{}")}]`, "files"],
])("a file of %s is refused", (_, text, message) => expect(mistakeIn(text).message).toContain(message));
