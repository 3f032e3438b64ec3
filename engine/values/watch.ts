// Detects changes to a value that is meant to be read-only, such as the parameters or a reused model.
import { viewBytes } from "./buffers.js";
import { namedPropertyOf } from "./classify.js";

/** True for as long as something is as it was when it was first watched. */
export type IsUnchanged = () => boolean;

/** A check of one object, and the values that the object holds. */
interface Watch {
  readonly isUnchanged: IsUnchanged;
  readonly contents: readonly unknown[];
}

function isSameList(now: readonly unknown[], before: readonly unknown[]): boolean {
  if (now.length !== before.length) return false;
  for (let at = 0; at < before.length; at++) if (!Object.is(now[at], before[at])) return false;
  return true;
}

/** For an array, Map, Set or Date, whose contents `list` gives. */
function watchList(object: object, list: () => readonly unknown[]): Watch {
  const contents = list().slice();
  const name = namedPropertyOf(object);
  return { contents, isUnchanged: () => isSameList(list(), contents) && namedPropertyOf(object) === name };
}

function watchProperties(object: Record<string, unknown>): Watch {
  const names = Object.getOwnPropertyNames(object);
  const symbols = Object.getOwnPropertySymbols(object).length;
  const contents = Object.values(object);
  const isUnchanged = (): boolean =>
    isSameList(Object.values(object), contents) &&
    isSameList(Object.getOwnPropertyNames(object), names) &&
    Object.getOwnPropertySymbols(object).length === symbols;
  return { contents, isUnchanged };
}

function watchBytes(view: ArrayBufferView, original: Uint8Array): Watch {
  const name = namedPropertyOf(view);
  // A buffer that has been transferred has no length left, and cannot be viewed.
  const isUnchanged = (): boolean =>
    view.byteLength === original.length &&
    (original.length === 0 || Buffer.compare(viewBytes(view), original) === 0) &&
    namedPropertyOf(view) === name;
  return { contents: [], isUnchanged };
}

/** Undefined for an instance of a class, which may keep state of its own. */
function watchObject(object: object): Watch | undefined {
  if (Array.isArray(object)) return watchList(object, () => object as unknown[]);
  if (object instanceof Set) return watchList(object, () => [...(object as Set<unknown>)]);
  if (object instanceof Date) return watchList(object, () => [object.getTime()]);
  if (object instanceof Map) {
    const map = object as Map<unknown, unknown>;
    return watchList(map, () => [...map.keys()].concat([...map.values()]));
  }
  const prototype: unknown = Object.getPrototypeOf(object);
  const isPlain = prototype === Object.prototype || prototype === null;
  return isPlain ? watchProperties(object as Record<string, unknown>) : undefined;
}

/** Freezing does not protect the contents of a typed array, Map, Set or Date. */
const isImmutable = (object: object): boolean =>
  !ArrayBuffer.isView(object) && ![Map, Set, Date].some((type) => object instanceof type) && Object.isFrozen(object);

/**
 * Notes what each object in a value holds, so that a change can be found for less than decoding the value anew costs.
 * `originalOf` gives bytes equal to those of a typed array that will not change with it.
 */
export function watchValue(
  value: unknown,
  originalOf = (view: ArrayBufferView): Uint8Array => viewBytes(view).slice(),
): IsUnchanged {
  const checks: IsUnchanged[] = [];
  const objects = new Set<object>(typeof value === "object" && value !== null ? [value] : []);
  for (const object of objects) {
    const watch = ArrayBuffer.isView(object) ? watchBytes(object, originalOf(object)) : watchObject(object);
    if (watch === undefined) continue;
    for (const item of watch.contents) if (typeof item === "object" && item !== null) objects.add(item);
    if (Object.isExtensible(object)) checks.push(() => Object.isExtensible(object) && watch.isUnchanged());
    else if (!isImmutable(object)) checks.push(watch.isUnchanged);
  }
  return () => checks.every((check) => check());
}
