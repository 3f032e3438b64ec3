// What a caller shows: its token, which can be rotated while it runs, and its certificates.
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { createSecureContext } from "node:tls";
import { LockstepError, messageOf } from "../base/errors.js";
import { readSecret } from "../base/secret.js";

/** Certificates and keys are PEM text. */
export interface TlsOptions {
  /** The authority that signs the other end's certificate. @default those that Node trusts */
  readonly ca?: string;
  /** This end's own certificate, with any intermediate ones after it. */
  readonly cert?: string;
  readonly key?: string;
  /** The name that a server's certificate must have. @default the host in its address */
  readonly serverName?: string;
}

/** What a caller shows. `token` is read anew for each call, so that it can be rotated. */
export interface Credentials {
  readonly token: string;
  /** Without it, connections are in plain text. */
  readonly tls?: TlsOptions;
}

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

/** The tokens that hold now. The first is shown, and all are accepted. It is the same array until they change. */
export type TokenList = () => readonly string[];

const rereadMs = 100;

/** What a token that a service accepts must be, for messages. */
export const tokenRule =
  "a secret of at least 16 visible ASCII characters, such as the output of `openssl rand -hex 24`";

export const areStrongTokens = (tokens: readonly string[]): boolean =>
  tokens.length > 0 && tokens.every((token) => /^[!-~]{16,}$/.test(token));

export function fixedTokens(...tokens: string[]): TokenList {
  return () => tokens;
}

export function credentialsOf(tokens: TokenList, tls: TlsOptions | undefined): Credentials {
  return {
    get token() {
      return tokens()[0]!;
    },
    tls,
  };
}

/**
 * The tokens in `variable` or its file, with white space between them. `check` throws for a list that will not do. The
 * file is followed as it changes; while it is unreadable or fails the check, the last good list holds.
 */
export function tokensFrom(
  variable: string,
  check: (tokens: readonly string[]) => void,
  ignored: (error: unknown) => void = () => undefined,
): TokenList {
  function read(): string[] {
    const found = readSecret(variable)?.match(/\S+/g) ?? [];
    check(found);
    return found;
  }
  let tokens = read();
  if (!process.env[`${variable}_FILE`]) return () => tokens;
  let readAtMs = performance.now();
  return () => {
    if (performance.now() - readAtMs < rereadMs) return tokens;
    readAtMs = performance.now();
    try {
      const latest = read();
      if (latest.join(" ") !== tokens.join(" ")) tokens = latest;
    } catch (error) {
      ignored(error);
    }
    return tokens;
  };
}
