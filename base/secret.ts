import { readFileSync } from "node:fs";
import { LockstepError, messageOf } from "./errors.js";

/** Reads a secret from an environment variable, or from the file that `<variable>_FILE` names. */
export function readSecret(variable: string): string | undefined {
  const file = process.env[`${variable}_FILE`];
  try {
    return file ? readFileSync(file, "utf8").trim() : process.env[variable] || undefined;
  } catch (error) {
    throw new LockstepError("invalid", `${variable}_FILE cannot be read: ${messageOf(error)}`);
  }
}
