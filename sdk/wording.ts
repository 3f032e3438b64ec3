export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** The first few of a list that may be long. */
export function someOf(items: readonly string[], shown = 4): string {
  const rest = items.length > shown ? [`${items.length - shown} more`] : [];
  return new Intl.ListFormat("en-GB").format([...items.slice(0, shown), ...rest]);
}
