/**
 * Combines each element of `b` into that of `a`. `operation` is 0 for the sum, 1 for the minimum and 2 for the maximum.
 * `kind` numbers i8, u8, i16, u16, i32, u32, f32 and f64 from 0. `bytes` is rounded up to a multiple of 16.
 */
export function elementwise(operation: u32, kind: u32, a: usize, b: usize, bytes: usize): void {
  if (kind === 0) overLanes<i8>(operation, a, b, bytes);
  else if (kind === 1) overLanes<u8>(operation, a, b, bytes);
  else if (kind === 2) overLanes<i16>(operation, a, b, bytes);
  else if (kind === 3) overLanes<u16>(operation, a, b, bytes);
  else if (kind === 4) overLanes<i32>(operation, a, b, bytes);
  else if (kind === 5) overLanes<u32>(operation, a, b, bytes);
  else if (kind === 6) overLanes<f32>(operation, a, b, bytes);
  else overLanes<f64>(operation, a, b, bytes);
}

function overLanes<Lane>(operation: u32, a: usize, b: usize, bytes: usize): void {
  const end = a + bytes;
  if (operation === 0) for (; a < end; a += 16, b += 16) v128.store(a, v128.add<Lane>(v128.load(a), v128.load(b)));
  if (operation === 1) for (; a < end; a += 16, b += 16) v128.store(a, v128.min<Lane>(v128.load(a), v128.load(b)));
  if (operation === 2) for (; a < end; a += 16, b += 16) v128.store(a, v128.max<Lane>(v128.load(a), v128.load(b)));
}
