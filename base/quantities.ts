const sizeUnits = { Ti: 2 ** 40, Gi: 2 ** 30, Mi: 2 ** 20, Ki: 2 ** 10 } as const;
export const durationUnits = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1_000, ms: 1 } as const;

const sizeUnitOf = (bytes: number): [string, number] =>
  Object.entries(sizeUnits).find(([, unitSize]) => bytes >= unitSize) ?? ["", 1];

/** As flags take it: "512Mi". */
export function formatSize(bytes: number): string {
  const [unit, size] = sizeUnitOf(bytes);
  return `${Number((bytes / size).toFixed(1))}${unit}`;
}

/** Rounded up, for a size that a user is advised to set. */
export function formatSizeAtLeast(bytes: number): string {
  const [unit, size] = sizeUnitOf(bytes);
  const steps = bytes < 10 * size ? 10 : 1;
  return `${Math.ceil((steps * bytes) / size) / steps}${unit}`;
}

/** As flags take it: "10m". */
export function formatDuration(ms: number): string {
  const [unit, size] = Object.entries(durationUnits).find(([, unitMs]) => ms >= unitMs) ?? ["ms", 1];
  return `${Number(ms < 1 ? ms.toPrecision(2) : (ms / size).toFixed(ms < 100 * size ? 1 : 0))}${unit}`;
}

/** As Kubernetes reads them: "512Mi" counts in powers of 1024, and "512M" in powers of 1000. */
export function parseSize(text: string): number | undefined {
  const [, number, prefix = "", binary] = /^(\d+|\d*\.\d+) ?(?:([kmgt])(i?))?b?$/i.exec(text.trim()) ?? [];
  const bytes = Math.round(
    Number(number) * (binary ? 1024 : 1000) ** (prefix ? 1 + "kmgt".indexOf(prefix.toLowerCase()) : 0),
  );
  return bytes > 0 && Number.isSafeInteger(bytes) ? bytes : undefined;
}

/** "500ms" or "1h30m", in milliseconds. */
export function parseDuration(text: string): number | undefined {
  const terms = [
    ...text
      .trim()
      .toLowerCase()
      .matchAll(/(\d+|\d*\.\d+) ?(ms|[smhd]) ?/gy),
  ];
  const ms = terms.reduce(
    (sum, [, number, unit]) => sum + Number(number) * durationUnits[unit as keyof typeof durationUnits],
    0,
  );
  const isWhole = terms.length > 0 && terms.map(([term]) => term).join("").length === text.trim().length;
  return isWhole ? Math.ceil(ms) : undefined;
}
