import type { RowSource } from "../../kernels/row-source.js";
import { featureCount, type Inputs } from "../../models/inputs.js";
import { placeKeys, type Features } from "./features.js";

/** A partition's rows with all of a model's features spelled out, as they are read. The model must know every key. */
export class DenseRows implements RowSource {
  readonly rows: number;
  readonly width: number;
  private readonly places: Int32Array;

  constructor(
    private readonly features: Features,
    inputs: Inputs,
  ) {
    this.rows = features.rows;
    this.width = featureCount(inputs);
    this.places = placeKeys(features.keys, inputs);
  }

  fill(block: Float64Array, stride: number, first: number, count: number): void {
    const { numbers, sparse } = this.features;
    numbers.forEach((column, index) => block.set(column.subarray(first, first + count), index * stride));
    if (sparse) for (let row = 0; row < count; row++) this.scatter(first + row, block, row, stride);
  }

  /** Writes one row into zeros, from `at` on. */
  copyRow(row: number, to: Float64Array, at: number): void {
    const { numbers, sparse } = this.features;
    for (let index = 0; index < numbers.length; index++) to[at + index] = numbers[index]![row]!;
    if (sparse) this.scatter(row, to, at, 1);
  }

  private scatter(row: number, to: Float64Array, at: number, step: number): void {
    const { offsets, indices, values } = this.features.sparse!;
    for (let entry = offsets[row]!; entry < offsets[row + 1]!; entry++) {
      to[at + step * this.places[indices[entry]!]!] = values[entry]!;
    }
  }
}
