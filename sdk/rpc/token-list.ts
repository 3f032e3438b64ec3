import type { Credentials, TlsOptions } from "./credentials.js";
import { readSecret } from "../secret.js";

/** The tokens that hold now. The first is shown, and all are accepted. It is the same array until they change. */
export type TokenList = () => readonly string[];

const rereadMs = 100;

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
