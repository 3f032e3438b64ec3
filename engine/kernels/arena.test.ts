import { expect, test } from "vitest";
import { Arena } from "./arena.js";

test("kept regions outlive growth, and borrowed ones come back zeroed", () => {
  const arena = new Arena();
  const { kept } = arena.keep({ kept: 24 });
  arena.doubles(kept, 3).set([1, 2, 3]);
  arena.doubles(arena.borrow({ room: 800_000 }).room, 100_000).fill(7);
  const { room } = arena.borrow({ room: 1_600_000 });
  expect(arena.doubles(room, 200_000).every((value) => value === 0)).toBe(true);
  expect([...arena.doubles(kept, 3)]).toEqual([1, 2, 3]);
});

test("small holders share an arena, and a full one is followed by another", () => {
  const first = Arena.withCapacity(64);
  first.keep({ region: 64 });
  expect(Arena.withCapacity(64)).toBe(first);
  first.keep({ region: 250 * 2 ** 20 });
  expect(Arena.withCapacity(32 * 2 ** 20)).not.toBe(first);
});

test("more than WebAssembly can address is refused by name", () => {
  expect(() => new Arena().borrow({ room: 2 ** 32 })).toThrow("over 4 GiB");
});
