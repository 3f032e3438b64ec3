import type { IdList } from "../input/partition.js";
import { discard } from "./discard.js";
import { compareIds, idCount, pickIds, roughValue } from "./ids.js";

const keyBytes = 6;

/** A number whose order agrees with the ids' wherever two differ. */
function sortKey(ids: IdList, index: number, isNumeric: boolean): number {
  const start = ids.offsets[index]!;
  const length = ids.offsets[index + 1]! - start;
  if (isNumeric) {
    const value = roughValue(ids, index);
    return Number.isSafeInteger(value) ? value : Math.sign(value) * 2 ** 53;
  }
  let key = 0;
  for (let at = 0; at < keyBytes; at++) key = key * 256 + (at < length ? ids.bytes[start + at]! : 0);
  return key;
}

/** The indices of `ids`, ascending by id. The built-in sort would copy them onto the heap, and is several times slower. */
export function sortedOrder(ids: IdList, isNumeric: boolean): Uint32Array {
  const count = idCount(ids);
  let [order, nextOrder] = [new Uint32Array(count), new Uint32Array(count)];
  let [keys, nextKeys] = [new Float64Array(count), new Float64Array(count)];
  for (let index = 0; index < count; index++) {
    order[index] = index;
    keys[index] = sortKey(ids, index, isNumeric);
  }
  for (let width = 1; width < count; width *= 2) {
    for (let start = 0; start < count; start += 2 * width) {
      const middle = Math.min(start + width, count);
      const end = Math.min(middle + width, count);
      for (let left = start, right = middle, to = start; to < end; to++) {
        let takesLeft = left < middle;
        if (takesLeft && right < end) {
          takesLeft =
            keys[left] === keys[right] && !(isNumeric && Math.abs(keys[left]!) < 2 ** 53)
              ? compareIds(ids, order[left]!, ids, order[right]!, isNumeric) <= 0
              : keys[left]! <= keys[right]!;
        }
        const from = takesLeft ? left++ : right++;
        nextOrder[to] = order[from]!;
        nextKeys[to] = keys[from]!;
      }
    }
    [order, nextOrder, keys, nextKeys] = [nextOrder, order, nextKeys, keys];
  }
  discard(nextOrder, keys, nextKeys);
  return order;
}

/** The distinct ids, ascending, and for each of the given ones its place among them. */
export function distinctIds(all: IdList, isNumeric: boolean): { ids: IdList; places: Uint32Array } {
  const order = sortedOrder(all, isNumeric);
  const places = new Uint32Array(order.length);
  let count = 0;
  for (let at = 0; at < order.length; at++) {
    const index = order[at]!;
    if (count === 0 || compareIds(all, order[count - 1]!, all, index, isNumeric) !== 0) order[count++] = index;
    places[index] = count - 1;
  }
  const ids = pickIds(all, order.subarray(0, count));
  discard(order);
  return { ids, places };
}
