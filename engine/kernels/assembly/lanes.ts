export function addTo(address: usize, value: v128): void {
  v128.store(address, f64x2.add(v128.load(address), value));
}

export function sumOfLanes(value: v128): f64 {
  return f64x2.extract_lane(value, 0) + f64x2.extract_lane(value, 1);
}

/** `sum + a * b`, rounded twice. */
export function plusProductOf<Float>(sum: v128, a: v128, b: v128): v128 {
  return v128.add<Float>(sum, v128.mul<Float>(a, b));
}

export function plusProduct(sum: v128, a: v128, b: v128): v128 {
  return plusProductOf<f64>(sum, a, b);
}
