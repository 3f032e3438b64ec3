import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { createSecureContext } from "node:tls";
import { LockstepError, messageOf } from "../errors.js";
import type { TlsOptions } from "./credentials.js";

type Part = "ca" | "cert" | "key";

/** Reads and checks PEM files. `settingOf` names the setting that gave a path, for messages. */
export function readTlsFiles(paths: Partial<Record<Part, string>>, settingOf: (part: Part) => string): TlsOptions {
  function attempt<Value>(what: string, action: () => Value): Value {
    try {
      return action();
    } catch (error) {
      throw new LockstepError("invalid", `${what}: ${messageOf(error)}`);
    }
  }
  function read(part: Part): string | undefined {
    const path = paths[part];
    if (!path) return undefined;
    const text = attempt(`${settingOf(part)} cannot be read`, () => readFileSync(path, "utf8"));
    if (part !== "key") attempt(`${settingOf(part)} is not a PEM certificate`, () => new X509Certificate(text));
    return text;
  }
  const [ca, cert, key] = [read("ca"), read("cert"), read("key")];
  if ((cert === undefined) !== (key === undefined)) {
    throw new LockstepError("invalid", `${settingOf("cert")} and ${settingOf("key")} go together.`);
  }
  const mismatch = `${settingOf("key")} is not the key of ${settingOf("cert")}`;
  if (cert !== undefined) attempt(mismatch, () => createSecureContext({ cert, key }));
  return { ca, cert, key };
}
