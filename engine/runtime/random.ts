// The seeded generator behind `ctx.random()`. Results depend on its sequence, which must not change.

/** Murmur3's finaliser: each input bit changes about half of the output's. */
export function scramble(word: number): number {
  let x = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
  return x ^ (x >>> 16);
}

const rotate = (word: number, bits: number): number => (word << bits) | (word >>> (32 - bits));

const outputOf = (word: number): number => Math.imul(rotate(Math.imul(word, 5), 7), 9);

/** Numbers in [0, 1) with 53 random bits, from xoshiro128** seeded by a list of safe integers. */
export function seededRandom(...key: number[]): () => number {
  const words = key.flatMap((part) => [part | 0, Math.floor(part / 2 ** 32)]);
  const lane = (salt: number): number => words.reduce((hash, word) => scramble(hash ^ word) + salt, salt) | 0;
  const state = Int32Array.of(lane(0x243f6a88), lane(0x13198a2e), lane(0x299f31d0), lane(0x452821e6) | 1);

  // Each number takes two steps of the generator, for 27 bits and for 26. Between them the state stays in registers.
  return () => {
    let a = state[0]!;
    let b = state[1]!;
    let c = state[2]! ^ a;
    let d = state[3]! ^ b;
    const high = outputOf(b) >>> 5;
    let shifted = b << 9;
    b ^= c;
    a ^= d;
    c ^= shifted ^ a;
    d = rotate(d, 11) ^ b;
    const low = outputOf(b) >>> 6;
    shifted = b << 9;
    state[0] = a ^ d;
    state[1] = b ^ c;
    state[2] = c ^ shifted;
    state[3] = rotate(d, 11);
    return (high * 2 ** 26 + low) * 2 ** -53;
  };
}
