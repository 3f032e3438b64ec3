// Elementary functions on two doubles at once, good to a few units in the last place. The constants are in memory
// because V8 loads a vector faster than it builds one.

/** 1/n! for n from 0 to 13. */
const EXP_SERIES = memory.data(14 * 8);
let factorial: f64 = 1;
for (let n: usize = 0; n < 14; n++) {
  store<f64>(EXP_SERIES + 8 * n, 1 / factorial);
  factorial *= f64(n + 1);
}

/** 2/(2n + 1) for n from 0 to 15. */
const ATANH_SERIES = memory.data(16 * 8);
for (let n: usize = 0; n < 16; n++) store<f64>(ATANH_SERIES + 8 * n, 2 / f64(2 * n + 1));

/**
 * The least exponent, far enough from the subnormals that products stay fast; 1/ln 2; a number whose addition rounds
 * to an integer and leaves it, biased, in the low bits; and ln 2 in two parts, the first with trailing zero bits.
 */
const REDUCTION = memory.data<f64>([
  -200.0,
  1.4426950408889634,
  6755399441055744.0 + 1023.0,
  0.693145751953125,
  1.4286068203094173e-6,
]);

function constant(table: usize, index: usize): v128 {
  return v128.load64_splat(table + (index << 3));
}

function linear(table: usize, index: usize, x: v128): v128 {
  return f64x2.add(constant(table, index), f64x2.mul(constant(table, index + 1), x));
}

function cubic(table: usize, index: usize, x: v128, x2: v128): v128 {
  return f64x2.add(linear(table, index, x), f64x2.mul(linear(table, index + 2, x), x2));
}

/** e^x for x <= 0. Anything below e^-200 is given as that. */
export function expOfNegative(exponent: v128): v128 {
  const x = f64x2.pmax(exponent, constant(REDUCTION, 0));
  const biased = f64x2.add(f64x2.mul(x, constant(REDUCTION, 1)), constant(REDUCTION, 2));
  const n = f64x2.sub(biased, constant(REDUCTION, 2));
  const r = f64x2.sub(f64x2.sub(x, f64x2.mul(n, constant(REDUCTION, 3))), f64x2.mul(n, constant(REDUCTION, 4)));
  const r2 = f64x2.mul(r, r);
  const r4 = f64x2.mul(r2, r2);
  const low = f64x2.add(cubic(EXP_SERIES, 0, r, r2), f64x2.mul(cubic(EXP_SERIES, 4, r, r2), r4));
  const high = f64x2.add(cubic(EXP_SERIES, 8, r, r2), f64x2.mul(linear(EXP_SERIES, 12, r), r4));
  return f64x2.mul(f64x2.add(low, f64x2.mul(high, f64x2.mul(r4, r4))), i64x2.shl(biased, 52));
}

/** ln(1 + x) for x in [0, 1], as 2 atanh(x / (2 + x)). */
export function log1pOfFraction(x: v128): v128 {
  const s = f64x2.div(x, f64x2.add(x, constant(ATANH_SERIES, 0)));
  const t = f64x2.mul(s, s);
  const t2 = f64x2.mul(t, t);
  const t4 = f64x2.mul(t2, t2);
  const low = f64x2.add(cubic(ATANH_SERIES, 0, t, t2), f64x2.mul(cubic(ATANH_SERIES, 4, t, t2), t4));
  const high = f64x2.add(cubic(ATANH_SERIES, 8, t, t2), f64x2.mul(cubic(ATANH_SERIES, 12, t, t2), t4));
  return f64x2.mul(s, f64x2.add(low, f64x2.mul(high, f64x2.mul(t4, t4))));
}
