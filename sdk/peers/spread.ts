import { decodeCopy, decodeOwned } from "../engine/decode-owned.js";
import type { Departure, SpreadRequest } from "./requests.js";
import type { Shipping } from "./shipping.js";

/** A rank's own copy of a value that several get. The last to ask may have the bytes themselves. */
export const copyOf = (bytes: Uint8Array, isLast: boolean): unknown =>
  isLast ? decodeOwned(bytes) : decodeCopy(bytes);

/** Sends values to many ranks. A thread pulls each once, however many of its ranks want it. */
export function departSpread(requests: readonly SpreadRequest[], shipping: Shipping): Departure {
  const spread = requests.flatMap(({ rank, bytes }) =>
    bytes ? [{ from: rank, parcel: shipping.ship(bytes, "publish") }] : [],
  );
  const finishes = requests.map(({ finish }) => finish);
  const last = finishes.findLastIndex((finish) => finish !== undefined);
  return {
    postings: { spread },
    async arrive({ spread: all = [] }) {
      const contents = await shipping.collect(last < 0 ? [] : all.map(({ parcel }) => parcel), "receive");
      return (index) =>
        finishes[index]?.(all.map(({ from }, at) => ({ from, value: copyOf(contents[at]!, index === last) })));
    },
  };
}
