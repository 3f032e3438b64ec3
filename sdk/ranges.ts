/** Formats ascending numbers as "0-3, 7". */
export function ranges(numbers: readonly number[]): string {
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
