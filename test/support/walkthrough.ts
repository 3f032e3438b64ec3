// Follows a page of the docs as its reader would. CONTRIBUTING.md describes how such a page is written.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inCheckout } from "./command.js";
import { eventually } from "./processes.js";
import { openTerminal } from "./terminal.js";

const blockPattern = /(?:^<!-- test: ([^\n]*) -->\n\n)?^```(\w*)\n(.*?)^```$/gms;
const placeholder = /<([a-z]+)>/g;

/** The page's files, as `{ file, content }`, and commands, as `{ commands, note, shown }`. No block is passed over. */
export function stepsOf(markdown) {
  const steps = [];
  const blocks = [...markdown.matchAll(blockPattern)];
  if (2 * blocks.length !== markdown.split("```").length - 1) throw new Error("A block is indented or left open.");
  for (const [block, note, language, content] of blocks) {
    const file = /^\/\/ (\S+\.[jt]s)\n/.exec(content)?.[1];
    const last = steps.at(-1);
    if (language === "sh") steps.push({ commands: content, note });
    else if (language === "text" && last?.commands && !last.shown) last.shown = content;
    else if (file) steps.push({ file, content });
    else throw new Error(`This block is neither commands, nor their output, nor a named file:\n${block}`);
  }
  return steps;
}

/** The values of the placeholders in `shown`, if the output is as shown. */
export function matchOutput(shown, output) {
  const linePattern = (line) =>
    line
      .replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
      .replaceAll("\\.\\.\\.", ".*")
      .replace(placeholder, "(?<$1>\\S+)");
  const lines = shown.trimEnd().split("\n");
  const pattern = lines.map((line) => (line === "..." ? "(?:.*\n)*?" : `${linePattern(line)}\n`)).join("");
  const match = new RegExp(`^${pattern}`, "m").exec(output);
  return match ? { ...match.groups } : undefined;
}

/** Runs the steps from `folder`, and throws at the first that fails or prints something else. Returns the last folder. */
export async function follow(steps, folder, env) {
  const first = openTerminal(folder, env);
  const currentFolder = async () => (await first.run("pwd")).trim();
  const copied = {};

  function pasteInto(commands) {
    return commands.replace(placeholder, (text, name) => {
      if (!(name in copied)) throw new Error(`No output above has shown ${text}.`);
      return copied[name];
    });
  }

  /** Returns what the commands have printed. */
  async function perform(commands, note, isAsShown) {
    switch (note) {
      case undefined:
        return first.run(commands);
      case "in a new terminal": {
        const terminal = openTerminal(await currentFolder(), env);
        terminal.type(`${commands}\nexit`);
        return terminal.until(isAsShown);
      }
      case "repeat until the output is as shown":
        return eventually(`the shown output of ${commands}`, async () => {
          const output = await first.run(commands);
          return isAsShown(output) && output;
        });
      case "run by .ci/run":
        if (readFileSync(inCheckout(".ci/run"), "utf8").includes(`\n${commands}`)) return "";
        throw new Error(`.ci/run does not run ${commands}`);
      default:
        throw new Error(`"${note}" is not a note that the tests know.`);
    }
  }

  for (const { file, content, commands, note, shown = "..." } of steps) {
    if (file) {
      writeFileSync(join(await currentFolder(), file), content);
      continue;
    }
    const output = await perform(pasteInto(commands), note, (text) => matchOutput(shown, text) !== undefined);
    const values = matchOutput(shown, output);
    if (!values) throw new Error(`After:\n${commands}\nthe page shows:\n${shown}\nbut the output is:\n${output}`);
    Object.assign(copied, values);
  }
  return currentFolder();
}
