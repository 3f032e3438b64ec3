/** The name that JavaScript gives a value's type, such as "Object", "Map" or "Float64Array". */
export function typeName(value: unknown): string {
  // The kernels ask this of each operand, and a typed array's tag is its name without the cost of making a string.
  const tag = (value as { [Symbol.toStringTag]?: unknown } | undefined)?.[Symbol.toStringTag];
  return typeof tag === "string" ? tag : Object.prototype.toString.call(value).slice("[object ".length, -1);
}
