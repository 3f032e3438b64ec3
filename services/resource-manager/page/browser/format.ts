// Numbers and times as the page shows them.
const plain = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 5 });

export function formatNumber(value: number | null): string {
  // JSON has made null of NaN and the infinities.
  if (value === null) return "not finite";
  if (Number.isSafeInteger(value)) return value.toLocaleString();
  if (Math.abs(value) < 1e-3 || Math.abs(value) >= 1e9) return Number(value.toPrecision(5)).toExponential();
  return Math.abs(value) >= 1e5 ? Math.round(value).toLocaleString() : plain.format(value);
}

export const formatShare = (share: number): string => `${(100 * share).toFixed(1)}%`;

export const formatTime = (unixMs: number): string =>
  new Date(unixMs).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** A parameter or a cell: text as it is, and anything else as JSON. */
export const formatValue = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

/** The labels of an axis, as short as they can be while exact: "25M", "0.5", "1e-9". */
export function formatTicks(ticks: readonly (number | null)[]): string[] {
  const isLarge = ticks.some((tick) => Math.abs(tick ?? 0) >= 1e5);
  const format = new Intl.NumberFormat("en-US", {
    notation: isLarge ? "compact" : "standard",
    maximumSignificantDigits: 12,
  });
  return ticks.map((tick) => {
    if (tick === null) return "";
    const isExtreme = tick !== 0 && (Math.abs(tick) < 1e-4 || Math.abs(tick) >= 1e15);
    return isExtreme ? Number(tick.toPrecision(12)).toExponential() : format.format(tick + 0);
  });
}
