export const sum = (numbers: readonly number[]): number => numbers.reduce((total, number) => total + number, 0);

export const mean = (numbers: readonly number[]): number => sum(numbers) / Math.max(1, numbers.length);

/** The lower of two neighbours, or 0 for no numbers. */
export const quantile = (numbers: readonly number[], share: number): number =>
  numbers.toSorted((a, b) => a - b)[Math.floor(share * (numbers.length - 1))] ?? 0;

export const median = (numbers: readonly number[]): number => quantile(numbers, 0.5);

export const most = (numbers: readonly number[]): number => numbers.reduce((a, b) => Math.max(a, b), 0);

/** Undefined for no items. */
export const mostBy = <Item>(items: readonly Item[], amount: (item: Item) => number): Item | undefined =>
  items.toSorted((a, b) => amount(b) - amount(a))[0];
