import { join } from "node:path";
import { runLocal } from "../../sdk/run-local.js";
import { scratch } from "../../test/support/scratch.js";
import { map } from "./definition.js";

export const numbered = (count) => Array.from({ length: count }, (_, id) => ({ id }));

export const fileOf = (name, content) => join(scratch({ [name]: content }), name);

/** Runs a map job, and parses its failures. */
export async function runMap(definition, options) {
  const outcome = await runLocal(map(definition), options);
  const failuresText = Buffer.from(outcome.saved["failures.jsonl"] ?? []).toString();
  return {
    ...outcome,
    failuresText,
    failures: failuresText
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line)),
  };
}
