// The step of the Adam optimiser, on 32-bit floats.

/** Makes each value 0 that is nearer to it than `least`. A dead unit's numbers would decay until they are subnormal, which is slow. */
function flushed(values: v128, least: f32): v128 {
  return v128.andnot(values, f32x4.lt(f32x4.abs(values), f32x4.splat(least)));
}

/** `from`, moved toward `to` by a share of the way. */
function toward(from: v128, to: v128, share: f32): v128 {
  return f32x4.add(from, f32x4.mul(f32x4.sub(to, from), f32x4.splat(share)));
}

/** Updates the moments and the parameters. The gradient is `sums` times `factor`. `bytes` is rounded up to a multiple of 16. */
export function adamStep(
  parameters: usize,
  means: usize,
  squares: usize,
  sums: usize,
  bytes: usize,
  factor: f32,
  meanShare: f32,
  squareShare: f32,
  rate: f32,
  epsilon: f32,
): void {
  for (let at: usize = 0; at < bytes; at += 16) {
    const slope = flushed(f32x4.mul(v128.load(sums + at), f32x4.splat(factor)), 1e-15);
    const mean = flushed(toward(v128.load(means + at), slope, meanShare), 1e-20);
    const square = flushed(toward(v128.load(squares + at), f32x4.mul(slope, slope), squareShare), 1e-33);
    const step = f32x4.div(f32x4.mul(mean, f32x4.splat(rate)), f32x4.add(f32x4.sqrt(square), f32x4.splat(epsilon)));
    v128.store(means + at, mean);
    v128.store(squares + at, square);
    v128.store(parameters + at, flushed(f32x4.sub(v128.load(parameters + at), step), 1e-12));
  }
}
