import { availableParallelism } from "node:os";
import { expect, test } from "vitest";
import { faults } from "../simulation/faults.js";
import { sweep } from "../simulation/launcher.js";

const seeds = 100_000;

test(
  `${seeds} seeds keep every promise`,
  async () => {
    const cores = availableParallelism();
    const startOf = (core: number): number => 1 + Math.floor((core * seeds) / cores);
    const sweeps = await Promise.all(
      Array.from({ length: cores }, (_, core) => sweep(startOf(core), startOf(core + 1) - startOf(core))),
    );
    expect(sweeps.flatMap(({ failures }) => failures)).toEqual([]);
    expect(Object.keys(faults).filter((kind) => !sweeps.some(({ tally }) => tally.has(kind)))).toEqual([]);
  },
  2 * 3_600_000,
);
