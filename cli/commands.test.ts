import { Command } from "commander";
import { expect, test } from "vitest";
import { addCommands } from "./commands.js";

function surfaceOf(command, path) {
  const flags = command.options.filter(({ hidden }) => !hidden).map(({ flags, envVar = "" }) => `  ${flags} ${envVar}`);
  const own = [`${path} ${command.usage().replace("[options]", "").trim()}`, ...flags].map((line) => line.trimEnd());
  return [...own, ...command.commands.flatMap((child) => surfaceOf(child, `${path} ${child.name()}`))];
}

test("the commands, flags and variables are those in api/commands.txt", async () => {
  const program = new Command("lockstep");
  addCommands(program);
  await expect(`${surfaceOf(program, "lockstep").join("\n")}\n`).toMatchFileSnapshot("../api/commands.txt");
});
