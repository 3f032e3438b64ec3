export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** The first few of a list that may be long. */
export function someOf(items: readonly string[], shown = 4): string {
  const rest = items.length > shown ? [`${items.length - shown} more`] : [];
  const all = [...items.slice(0, shown), ...rest];
  // Intl.ListFormat would add 40 ms to the start of each job.
  return all.length > 1 ? `${all.slice(0, -1).join(", ")} and ${all.at(-1)}` : all.join();
}

/** `text`, or its start and its end with a note of how much is left out. The end of an error has its stack. */
export function shortened(text: string, maxLength: number): string {
  if (text.length <= maxLength) return text;
  const kept = Math.floor((maxLength - 48) / 2);
  return `${text.slice(0, kept)} [${text.length - 2 * kept} characters left out] ${text.slice(-kept)}`.toWellFormed();
}

const shownLength = 80;

/** Quotes a user's text for a message, with control characters escaped and a long text cut short. */
export const quote = (text: string): string =>
  JSON.stringify(text.length > shownLength ? `${text.slice(0, shownLength)}...` : text);

/** Replaces the password of each URL in a text, for a message that repeats what it was given. */
export const hideUrlPasswords = (text: string): string => text.replace(/(:\/\/[^\s/:@]*:)\S*@/g, "$1***@");

/** Formats ascending numbers as "0-3, 7". */
export function formatRanges(numbers: readonly number[]): string {
  const runs: string[] = [];
  let start = 0;
  while (start < numbers.length) {
    let end = start;
    while (numbers[end + 1] === numbers[end]! + 1) end++;
    runs.push(start === end ? `${numbers[start]}` : `${numbers[start]}-${numbers[end]}`);
    start = end + 1;
  }
  return runs.join(", ");
}
