/** Ascending numbers as "0-3, 7". */
export function ranges(numbers: readonly number[]): string {
  const runs: string[] = [];
  for (let start = 0, end = 0; start < numbers.length; start = ++end) {
    while (numbers[end + 1] === numbers[end]! + 1) end++;
    runs.push(start === end ? `${numbers[start]}` : `${numbers[start]}-${numbers[end]}`);
  }
  return runs.join(", ");
}
