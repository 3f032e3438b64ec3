/** Murmur3's finaliser: each input bit changes about half of the output's. */
function scramble(word: number): number {
  let x = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
  return x ^ (x >>> 16);
}

const rotate = (word: number, bits: number): number => (word << bits) | (word >>> (32 - bits));

/** Numbers in [0, 1) with 53 random bits, from xoshiro128** seeded by a list of safe integers. */
export function seededRandom(...key: number[]): () => number {
  const words = key.flatMap((part) => [part | 0, Math.floor(part / 2 ** 32)]);
  const lane = (salt: number): number => words.reduce((hash, word) => scramble(hash ^ word) + salt, salt) | 0;
  let [a, b, c, d] = [lane(0x243f6a88), lane(0x13198a2e), lane(0x299f31d0), lane(0x452821e6) | 1];

  function next(): number {
    const result = Math.imul(rotate(Math.imul(b, 5), 7), 9);
    const shifted = b << 9;
    c ^= a;
    d ^= b;
    b ^= c;
    a ^= d;
    c ^= shifted;
    d = rotate(d, 11);
    return result;
  }

  return () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
}
