import { watchValue, type IsUnchanged } from "../values/watch.js";
import { decodeCopy, decodeOwned, minSharedBytes } from "./decode-owned.js";

/** A smaller model costs less to decode again than to watch. */
const minWatchedBytes = 1024;

/**
 * Gives each call of `compute` on a thread the model as the master sent it, whatever an earlier call did to its own.
 * One copy serves for as long as nothing changes it.
 */
export class ModelCopies {
  private model: unknown;
  private isUnchanged: IsUnchanged | undefined;
  private isGivenAway = false;

  /**
   * `encoded` is not changed, so threads may share it, unless there is a way to `fetchAgain` the same bytes. The last
   * call then gets them without a copy.
   */
  constructor(
    private encoded: Uint8Array,
    private readonly fetchAgain?: () => Promise<Uint8Array>,
  ) {}

  /** Call it before a `compute` is tried again. */
  async beforeRepeat(): Promise<void> {
    if (this.isGivenAway) this.encoded = await this.fetchAgain!();
  }

  /** `isLast` if no further call is expected. */
  next(isLast: boolean): unknown {
    if (this.isUnchanged?.()) return this.model;
    const { encoded } = this;
    this.isGivenAway = isLast && this.fetchAgain !== undefined;
    this.model = this.isGivenAway ? decodeOwned(encoded) : decodeCopy(encoded);
    const originalOf = ({ byteOffset, byteLength }: ArrayBufferView): Uint8Array =>
      encoded.subarray(byteOffset, byteOffset + byteLength);
    this.isUnchanged =
      isLast || encoded.length < minWatchedBytes
        ? undefined
        : watchValue(this.model, encoded.length >= minSharedBytes ? originalOf : undefined);
    return this.model;
  }
}
