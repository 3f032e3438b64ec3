// A job's functions may be async, and most are not. On the path of a superstep, a promise for each of their results
// would cost more than the calls.
export type MaybeAsync<Value> = Value | Promise<Value>;

export const isThenable = (value: unknown): value is PromiseLike<unknown> =>
  typeof (value as { then?: unknown } | null | undefined)?.then === "function";

/** Goes on with a value at once, or else once it is there. */
export const andThen = <Value, Next>(
  value: Value | PromiseLike<Value>,
  next: (value: Value) => MaybeAsync<Next>,
): MaybeAsync<Next> => (isThenable(value) ? Promise.resolve(value as PromiseLike<Value>).then(next) : next(value));
