import fc from "fast-check";
import { expect, test } from "vitest";
import { seededRandom } from "../engine/random.js";
import { assignToNearest } from "./nearest.js";
import { matrixRows } from "./row-source.js";

test("has the bits of a plain loop, over one block or many, and breaks ties toward the first center", () => {
  const agrees = (rows, width, k, seed) => {
    const random = seededRandom(seed);
    const [points, centers] = [rows, k].map((count) =>
      Float64Array.from({ length: count * width }, () => Math.floor(4 * random()) / 3),
    );
    const expected = {
      choices: new Uint32Array(rows),
      distances: new Float64Array(rows),
      offsets: centers.map(() => 0),
    };
    for (let row = 0; row < rows; row++) {
      const gapsTo = (c) => points.subarray(row * width, (row + 1) * width).map((v, j) => v - centers[c * width + j]);
      const distances = Array.from({ length: k }, (_, c) => gapsTo(c).reduce((sum, gap) => sum + gap * gap, 0));
      expected.distances[row] = Math.min(...distances);
      const choice = (expected.choices[row] = distances.indexOf(expected.distances[row]));
      gapsTo(choice).forEach((gap, j) => (expected.offsets[choice * width + j] += gap));
    }
    expect(assignToNearest(matrixRows(points, width), centers)).toEqual(expected);
  };
  const shape = [fc.nat(200), fc.constantFrom(1, 2, 5, 70), fc.integer({ min: 1, max: 6 })];
  fc.assert(fc.property(...shape, fc.nat(), agrees), { seed: 1, numRuns: 100 });
});
