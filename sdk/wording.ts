export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** The first few of a list that may be long. */
export function someOf(items: readonly string[], shown = 4): string {
  const rest = items.length > shown ? [`${items.length - shown} more`] : [];
  return new Intl.ListFormat("en-GB").format([...items.slice(0, shown), ...rest]);
}

export const sizeUnits = { Ti: 2 ** 40, Gi: 2 ** 30, Mi: 2 ** 20, Ki: 2 ** 10 } as const;
export const durationUnits = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1_000, ms: 1 } as const;

/** As flags take it: "512Mi". */
export function formatSize(bytes: number): string {
  const [unit, size] = Object.entries(sizeUnits).find(([, unitSize]) => bytes >= unitSize) ?? ["", 1];
  return `${Number((bytes / size).toFixed(1))}${unit}`;
}

/** As flags take it: "10m". */
export function formatDuration(ms: number): string {
  const [unit, size] = Object.entries(durationUnits).find(([, unitMs]) => ms >= unitMs) ?? ["ms", 1];
  return `${Number((ms / size).toFixed(1))}${unit}`;
}
