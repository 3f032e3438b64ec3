import { namedPropertyOf } from "./named-properties.js";

/** True for as long as something is as it was when it was first watched. */
export type IsUnchanged = () => boolean;

const bytesOf = (view: ArrayBufferView): Uint8Array => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);

function isSameList(now: readonly unknown[], before: readonly unknown[]): boolean {
  if (now.length !== before.length) return false;
  for (let at = 0; at < before.length; at++) if (!Object.is(now[at], before[at])) return false;
  return true;
}

function isPlain(object: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(object);
  return prototype === Object.prototype || prototype === null;
}

/** All that an object holds directly, as one list. Undefined for an instance of a class, which may keep its own state. */
function contentsOf(object: object): readonly unknown[] | undefined {
  if (Array.isArray(object)) return object as unknown[];
  if (object instanceof Map) return [...object.keys(), ...object.values()];
  if (object instanceof Set) return [...object];
  if (object instanceof Date) return [object.getTime()];
  if (!isPlain(object)) return undefined;
  const contents: unknown[] = Reflect.ownKeys(object);
  const count = contents.length;
  for (let at = 0; at < count; at++) contents.push((object as Record<string, unknown>)[contents[at] as string]);
  return contents;
}

const hasGainedName = (object: object): boolean => !isPlain(object) && namedPropertyOf(object) !== undefined;

/**
 * Notes what each object in a value holds, so that a change can be found for less than decoding the value anew costs.
 * `originalOf` gives bytes equal to those of a typed array that will not change with it.
 */
export function watchValue(
  value: unknown,
  originalOf = (view: ArrayBufferView): Uint8Array => bytesOf(view).slice(),
): IsUnchanged {
  const checks: IsUnchanged[] = [];
  const objects = new Set<object>(typeof value === "object" && value !== null ? [value] : []);
  for (const object of objects) {
    if (ArrayBuffer.isView(object)) {
      const original = originalOf(object);
      const isSame = (): boolean => original.length === 0 || Buffer.compare(bytesOf(object), original) === 0;
      checks.push(() => object.byteLength === original.length && isSame() && !hasGainedName(object));
      continue;
    }
    const before = contentsOf(object)?.slice();
    if (before === undefined) continue;
    for (const item of before) if (typeof item === "object" && item !== null) objects.add(item);
    const isExtensible = Object.isExtensible(object);
    if (!isExtensible && Object.isFrozen(object) && (Array.isArray(object) || isPlain(object))) continue;
    checks.push(() => {
      const now = contentsOf(object);
      if (now === undefined || Object.isExtensible(object) !== isExtensible) return false;
      return isSameList(now, before) && !hasGainedName(object);
    });
  }
  return () => checks.every((check) => check());
}
