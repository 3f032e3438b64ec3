// Parsers for the values of flags. Each throws an error that says what the value must be.
import { InvalidArgumentError } from "commander";
import { isIPv6 } from "node:net";
import { resolve } from "node:path";
import { messageOf } from "../base/errors.js";
import { parseDuration, parseSize } from "../base/quantities.js";
import { isAddress } from "../client/address.js";
import { stateNames, type JobState } from "../client/status.js";
import { endpointOf, hostOf, isWildcard, type Advertised } from "../cluster/rpc/transport.js";
import { namePattern } from "../cluster/storage-layout.js";
import { toLocation } from "../io/storage/location.js";

export type Parser<Value> = (text: string) => Value;

function must(rule: string): never {
  throw new InvalidArgumentError(`It must ${rule}.`);
}

export const integer =
  (min: number, max = Number.MAX_SAFE_INTEGER): Parser<number> =>
  (text) => {
    if (/^[+-]?\d+$/.test(text.trim()) && Number(text) >= min && Number(text) <= max) return Number(text);
    const range =
      max === Number.MAX_SAFE_INTEGER && Number(text) <= max ? `of at least ${min}` : `from ${min} to ${max}`;
    return must(`be a whole number ${range}`);
  };

export function boolean(text: string): boolean {
  const value = /^(?:(true|yes|on|1)|false|no|off|0|)$/i.exec(text.trim());
  return value ? value[1] !== undefined : must("be true or false");
}

export function share(text: string): number {
  const [, number, percent] = /^(\d*\.?\d+(?:e-\d+)?)(%?)$/.exec(text.trim()) ?? [];
  const value = Number(number) / (percent ? 100 : 1);
  return value <= 1 ? value : must("be a number from 0 to 1, such as 0.75");
}

export const size: Parser<number> = (text) => parseSize(text) ?? must("be a size such as 512Mi or 2Gi");

export const duration: Parser<number> = (text) =>
  parseDuration(text) ?? must("be a time with its unit, such as 500ms, 30s, 10m or 1h30m");

/** `range` gives the bounds in words. */
export const durationWithin =
  (minMs: number, maxMs: number, range: string): Parser<number> =>
  (text) =>
    duration(text) >= minMs && duration(text) <= maxMs ? duration(text) : must(`be ${range}`);

export const positiveDuration = durationWithin(1, Infinity, "longer than 0");

export const name: Parser<string> = (text) =>
  namePattern.test(text) ? text : must("be at most 128 letters, digits, dots, dashes and underscores");

export const path: Parser<string> = (text) => resolve(text);

export const webAddress: Parser<string> = (text) =>
  /^https?:$/.test(URL.parse(text)?.protocol ?? "") ? text.replace(/\/+$/, "") : must("begin with http:// or https://");

export const traceUrl: Parser<string> = (text) =>
  text.includes("{traceId}")
    ? webAddress(text)
    : must("have {traceId} in it, as in http://127.0.0.1:16686/trace/{traceId}");

export const address: Parser<string> = (text) =>
  isAddress(text.trim()) ? text.trim() : must("be HOST:PORT, with an IPv6 host in brackets");

/** Without a host, it is every address of the machine. */
export const listenAddress: Parser<string> = (text) =>
  Number(/^:(\d+)$/.exec(text.trim())?.[1]) < 2 ** 16 ? text.trim() : address(text);

export function advertised(text: string): Advertised {
  const given = isIPv6(text.trim()) ? `[${text.trim()}]` : text.trim();
  const hasPort = /:\d+$/.test(given);
  const whole = address(hasPort ? given : `${given}:0`);
  if (isWildcard(whole)) must("be an address that others can reach");
  return { host: hostOf(whole), ...(hasPort && { port: endpointOf(whole).port }) };
}

export function location(text: string): string {
  try {
    return toLocation(text);
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
}

export const addresses: Parser<string[]> = (text) => text.split(",").map(address);

/** A number's significant digits, which are the same however it is spelt. */
const digitsOf = (number: string): string =>
  number
    .replace(/e.*$/i, "")
    .replace(/\D/g, "")
    .replace(/^0+|0+$/g, "");

/** JSON where it parses without loss, and otherwise the text itself. */
export function jsonOrText(text: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return text;
  }
  const numbers = (text.match(/"(?:[^"\\]|\\.)*"|-?\d[\d.e+-]*/gi) ?? []).filter((token) => !token.startsWith('"'));
  const isKept = (token: string): boolean => {
    const digits = digitsOf(token);
    // Seventeen digits are how many programs print a double, whose shortest form may have fewer.
    const isPrinted =
      /[.e]/i.test(token) && digits.length === 17 && digitsOf(Number(token).toExponential(16)) === digits;
    return isPrinted || digitsOf(String(Number(token))) === digits;
  };
  return numbers.every(isKept) ? value : text;
}

export function jobStates(text: string, earlier: JobState[] = []): JobState[] {
  const known: readonly string[] = stateNames;
  const states = text.split(",").map((state) => state.trim().toUpperCase().replace("CANCELED", "CANCELLED"));
  if (states.every((state) => known.includes(state))) return [...earlier, ...(states as JobState[])];
  throw new InvalidArgumentError(`The states are ${known.join(", ").toLowerCase()}.`);
}

export const list = (text: string, earlier: string[] = []): string[] => [...earlier, text];

/** For a repeatable NAME=VALUE option. */
export const pairs =
  <Value>(parse: Parser<Value>) =>
  (text: string, earlier: Record<string, Value> = {}): Record<string, Value> => {
    const equals = text.indexOf("=");
    if (equals < 1) must("be NAME=VALUE");
    const name = text.slice(0, equals);
    if (Object.hasOwn(earlier, name)) throw new InvalidArgumentError(`${name} is given twice.`);
    return { ...earlier, [name]: parse(text.slice(equals + 1)) };
  };
