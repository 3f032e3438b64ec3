// The environment of a job's processes: the rules for its variables, and its time zone and locale, which a client takes
// from its own machine.
import { readlinkSync } from "node:fs";
import { LockstepError } from "../base/errors.js";
import { formatSize } from "../base/quantities.js";
import type { JobSpec, NamedText } from "../proto/generated/index.js";

export const variablePattern = /^[A-Za-z_][A-Za-z0-9_]*$/;

/** Variables that a job may neither set nor copy from a worker. */
export const reservedVariablePattern = /^(LOCKSTEP_|NODE_CHANNEL_)/i;

/** The words of a NODE_OPTIONS that open Node's inspector, or choose its address. Node drops quotes and their escapes. */
export const inspectorOptionsIn = (nodeOptions: string): string[] =>
  nodeOptions
    .replace(/["\\]/g, "")
    .split(" ")
    .filter((word) => /^--(inspect|debug)(?![-_]publish)/.test(word));

/** Linux starts no process with a longer `NAME=VALUE` or argument, counting the NUL at its end. */
const maxStringBytes = 128 * 1024;
/** Linux usually allows 2 MiB for all of them. The rest is left for the worker's own variables. */
const maxTotalBytes = 1024 * 1024;

/** Says why no process could be started with these variables and this command. Undefined if one could. */
export function whyTooLargeToStart(
  variables: readonly NamedText[],
  command: readonly string[] = [],
): string | undefined {
  const sizes = [
    ...variables.map(({ name, value }) => ({ what: `the variable ${name}`, text: `${name}=${value}` })),
    ...command.map((text, index) => ({ what: `word ${index + 1} of the command`, text })),
  ].map(({ what, text }) => ({ what, sizeBytes: Buffer.byteLength(text) + 1 }));
  const long = sizes.find(({ sizeBytes }) => sizeBytes > maxStringBytes);
  if (long) return `${long.what} takes ${long.sizeBytes} bytes, and the limit is ${formatSize(maxStringBytes)}`;
  const totalBytes = sizes.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
  if (totalBytes <= maxTotalBytes) return undefined;
  const all = command.length > 0 ? "the command and its variables" : "the variables";
  return `${all} take ${totalBytes} bytes together, and the limit is ${formatSize(maxTotalBytes)}`;
}

export type RegionalSettings = Pick<JobSpec, "timeZone" | "locale" | "localeCategories">;

export const defaultTimeZone = "UTC";
export const defaultLocale = "C.UTF-8";

/** Node takes its whole locale from LC_MESSAGES. Other programs also read these. */
export const localeCategories = [
  ...["LC_COLLATE", "LC_CTYPE", "LC_MONETARY", "LC_NUMERIC", "LC_TIME"],
  ...["LC_ADDRESS", "LC_IDENTIFICATION", "LC_MEASUREMENT", "LC_NAME", "LC_PAPER", "LC_TELEPHONE"],
];

/** As in "de_DE.UTF-8@euro". Node crashes as it starts if LANG holds certain other names, such as a long word. */
export const isLocale = (locale: string): boolean =>
  /^[a-z]{1,8}([_-][a-z\d]{1,8}){0,3}(\.[\w-]{1,20})?(@[a-z\d]{1,12})?$/i.test(locale);

/** A zone such as "JST-9", which needs no database. Node ignores POSIX's longer rules, and uses the machine's zone. */
export const isOffsetRule = (zone: string): boolean => /^[A-Za-z]{3,16}[+-]?\d\d?$/.test(zone);

/** True if `TZ=zone` means something to Node. It takes any other value for UTC, in silence. */
export function isTimeZone(zone: string): boolean {
  // The first use of Intl takes 15 ms.
  if (zone === defaultTimeZone || isOffsetRule(zone)) return true;
  try {
    const known = new Intl.DateTimeFormat("en", { timeZone: zone }).resolvedOptions().timeZone;
    // Intl also takes "+09:00" and ignores case, and TZ does neither.
    return /^[A-Z]/.test(zone) && (known === zone || known.toLowerCase() !== zone.toLowerCase());
  } catch {
    return false;
  }
}

function linkTarget(path: string): string {
  try {
    return readlinkSync(path);
  } catch {
    return path;
  }
}

/** The name of the zone that TZ gives, or that the file behind it or behind `systemZoneFile` has. */
export function ownTimeZone({ env } = process, systemZoneFile = "/etc/localtime"): string {
  const setting = env.TZ?.replace(/^:/, "") ?? systemZoneFile;
  const path = setting.startsWith("/") && !setting.includes("/zoneinfo/") ? linkTarget(setting) : setting;
  const name = path.replace(/^(.*\/zoneinfo\/)?(posix\/|right\/)?/, "");
  if (/^((Etc\/)?(UTC|UCT|Universal|Zulu))?$/.test(name)) return defaultTimeZone;
  if (isTimeZone(name)) return name;

  // The file is a copy. Intl comes second because it gives old names, such as Asia/Calcutta, that some systems lack.
  const detected = new Intl.DateTimeFormat().resolvedOptions().timeZone as string | undefined;
  if (detected && isTimeZone(detected)) return detected;
  // Node has found no name either, and goes by a fixed offset.
  const hoursWest = new Date().getTimezoneOffset() / 60;
  if (hoursWest === 0) return defaultTimeZone;
  if (Number.isInteger(hoursWest)) return `LOC${hoursWest}`;
  throw new LockstepError("invalid", "This machine's time zone has no name. Set TZ to one, such as Asia/Kolkata.");
}

/** The settings of this process, in a form that means the same on another machine. */
export function ownRegionalSettings(): RegionalSettings {
  const { env } = process;
  const localeFor = (category: string): string => env.LC_ALL || env[category] || env.LANG || defaultLocale;
  const locale = localeFor("LC_MESSAGES");
  const categories = localeCategories.map((name) => ({ name, value: localeFor(name) }));
  return {
    timeZone: ownTimeZone(),
    locale,
    // Terminals on macOS set LC_CTYPE=UTF-8, which names no locale elsewhere.
    localeCategories: categories.filter(({ value }) => value !== locale && value !== "UTF-8"),
  };
}

/** The locale goes into LANG, which yields to any LC_ variable that the job sets itself. */
export function regionalVariables({ timeZone, locale, localeCategories }: RegionalSettings): Record<string, string> {
  return {
    TZ: timeZone,
    LANG: locale,
    ...Object.fromEntries(localeCategories.map(({ name, value }) => [name, value])),
  };
}
