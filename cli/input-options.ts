// The flags that say how a job's input files are read.
import { Option, type Command } from "commander";
import { inputOptionNames, inputOptionRules, type InputOptionName } from "../io/input/records/options.js";

const help: Record<InputOptionName, readonly [placeholder: string, description: string]> = {
  format: ["format", "csv, tsv, jsonl, libsvm or parquet (default: from each file)"],
  delimiter: ["name", "comma, semicolon, tab, pipe or space (default: from each file)"],
  decimal: ["mark", "point or comma; the other then groups thousands (default: from each file)"],
  headerLine: ["n", "the line that holds the header; those above it are skipped (default: from each file)"],
  columnNames: ["a,b,...", "names for a file without a header; with --header-line, they replace its names"],
  encoding: ["name", `the text's encoding (default: ${inputOptionRules.encoding.fallback})`],
  missing: ["action", "on a missing value: error, skip (the row) or fill=NUMBER (default: error)"],
  missingValues: ["a,b,...", `words that mean a missing value (default: ${inputOptionRules.missingValues.fallback})`],
  maxRecordSize: ["size", `the longest record or line (default: ${inputOptionRules.maxRecordSize.fallback})`],
};

function optionFor(name: InputOptionName): Option {
  const [placeholder, description] = help[name];
  return new Option(`${inputOptionRules[name].flag} <${placeholder}>`, description).helpGroup("Reading input:");
}

export function addInputOptions(command: Command): Command {
  for (const name of inputOptionNames) command.addOption(optionFor(name));
  return command;
}

/** The input options among commander's parsed ones, by the names that `checkInputOptions` takes. */
export function inputOptionsFrom(parsed: object): Record<string, string> {
  const given: Record<string, string> = {};
  for (const name of inputOptionNames) {
    const value: unknown = Reflect.get(parsed, optionFor(name).attributeName());
    if (typeof value === "string") given[name] = value;
  }
  return given;
}
