// The runner of the README and the tutorial must fail when a page is wrong.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { cleanEnv, inCheckout } from "../support/command.js";
import { scratch } from "../support/scratch.js";
import { follow, matchOutput, stepsOf } from "../support/walkthrough.js";

const block = (language, content, note) =>
  `${note ? `<!-- test: ${note} -->\n\n` : ""}\`\`\`${language}\n${content}\n\`\`\`\n\n`;
const followPage = async (...blocks) => follow(stepsOf(blocks.join("")), scratch(), cleanEnv());

test("files, folders, variables and copied values last from step to step", async () => {
  const folder = await followPage(
    block("sh", "mkdir inner && cd inner\nword=kept"),
    block("js", "// waits.js\nconsole.log(`pid ${process.pid}`);\nsetInterval(() => {}, 1000);"),
    block("sh", "node waits.js", "in a new terminal"),
    block("text", "pid <pid>"),
    block("sh", "echo x >> tries\nwc -l < tries", "repeat until the output is as shown"),
    block("text", "3"),
    block("sh", "kill -0 <pid>\necho $word >&2"),
    block("text", "kept"),
  );
  expect(readFileSync(`${folder}/tries`, "utf8")).toBe("x\nx\nx\n");
});

test.for([
  ["a command that fails", [block("sh", "false\necho on")], "These commands failed"],
  ["other output", [block("sh", "echo 12"), block("text", "1")], "but the output is:\n12"],
  ["a server that ends", [block("sh", "true", "in a new terminal"), block("text", "up")], "These commands failed"],
  ["a value that was never shown", [block("sh", "echo <pid>")], "No output above has shown <pid>."],
  ["code without a name", [block("ts", "f();")], "neither commands"],
  ["an indented block", ["  ```sh\n  true\n  ```\n"], "indented or left open"],
  ["an unknown note", [block("sh", "true", "skip")], '"skip" is not a note'],
  ["a command that CI lacks", [block("sh", "npm run absent", "run by .ci/run")], ".ci/run does not run"],
])("a page with %s fails", async ([, blocks, message]) => {
  await expect(followPage(...blocks)).rejects.toThrow(message);
});

test("shown lines must be whole, in order, and neighbours unless dots part them", () => {
  const output = "a (1.5)\nb\nc 7\n";
  expect(matchOutput("a (...)\n...\nc <n>", output)).toEqual({ n: "7" });
  for (const shown of ["a (1.5)\nc 7", "c 7\n...\nb", "a", "(1.5)"]) expect(matchOutput(shown, output)).toBeUndefined();
  expect(matchOutput("1.5", "125\n")).toBeUndefined();
});

test.for(["README.md", "docs/tutorial.md"])("the runner can read every block of %s", (page) => {
  expect(stepsOf(readFileSync(inCheckout(page), "utf8")).length).toBeGreaterThan(4);
});
