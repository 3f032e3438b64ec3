// Dates, timestamps and times of day, as typed formats store them: to the nanosecond, and with or without a zone.

/** A day of the calendar, a reading of a clock in no stated zone, or an instant. */
export type TimestampKind = "date" | "local" | "utc";

export const msPerDay = 86_400_000;
export const nanosPerMs = 1_000_000n;
const nanosPerDay = 86_400e9;

/** The digits of a fraction of a second, in as many groups of three as it needs. */
const fractionDigits = (nanoseconds: number, digits: number): string =>
  String(nanoseconds)
    .padStart(digits, "0")
    .replace(/(000)+$/, "");

/**
 * A `Date` that keeps all that its file said. One without a zone holds its fields as if they were in UTC, so read them
 * with the `getUTC` methods.
 */
export class Timestamp extends Date {
  readonly #kind: TimestampKind;
  readonly #nanoseconds: number;

  constructor(kind: TimestampKind, epochMs: number, nanoseconds = 0) {
    super(epochMs);
    this.#kind = kind;
    this.#nanoseconds = nanoseconds;
  }

  get kind(): TimestampKind {
    // A setter of `Date` may have given a day a time.
    return this.#kind === "date" && this.getTime() % msPerDay !== 0 ? "local" : this.#kind;
  }

  /** The nanoseconds past `getTime()`, from 0 to 999,999. */
  get nanoseconds(): number {
    return this.#nanoseconds;
  }

  /** ISO 8601 with every digit: `2024-01-31`, `2024-01-31T09:30:00.000001` or `2024-01-31T09:30:00.000Z`. */
  override toString(): string {
    if (Number.isNaN(this.getTime())) return super.toString();
    const iso = this.toISOString();
    if (this.kind === "date") return iso.slice(0, iso.indexOf("T"));
    return iso.slice(0, -1) + fractionDigits(this.#nanoseconds, 6) + (this.kind === "utc" ? "Z" : "");
  }

  override toJSON(): string {
    return Number.isNaN(this.getTime()) ? super.toJSON() : this.toString();
  }
}

export function timestampAt(kind: TimestampKind, epochNanoseconds: bigint): Timestamp {
  const nanoseconds = ((epochNanoseconds % nanosPerMs) + nanosPerMs) % nanosPerMs;
  return new Timestamp(kind, Number((epochNanoseconds - nanoseconds) / nanosPerMs), Number(nanoseconds));
}

/** A plain `Date` is an instant. */
export const kindOf = (date: Date): TimestampKind => (date instanceof Timestamp ? date.kind : "utc");

export const nanosecondsOf = (date: Date): number => (date instanceof Timestamp ? date.nanoseconds : 0);

/** A date as a number: its days since 1970, with the time as a fraction. Every format gets its bits from here. */
export const daysOf = (epochMs: number, nanoseconds: number): number => epochMs / msPerDay + nanoseconds / nanosPerDay;

/** A time of day as `09:30:00`, with a fraction if it has one. */
export function formatTime(nanoseconds: number): string {
  const seconds = Math.floor(nanoseconds / 1e9);
  const parts = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, seconds % 60];
  const fraction = fractionDigits(nanoseconds % 1e9, 9);
  return parts.map((part) => String(part).padStart(2, "0")).join(":") + (fraction && `.${fraction}`);
}
