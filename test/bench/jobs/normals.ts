// Standard normal numbers by Marsaglia and Tsang's ziggurat, which is also how NumPy makes the peers' rows.
const layers = 256;
const [tailStart, layerArea] = [3.654152885361009, 0.00492867323399];
const density = (x) => Math.exp((-x * x) / 2);

/** Each layer's width, from the base up. The base's stands for the tail too. */
const widths = new Float64Array(layers + 1);
widths.set([layerArea / density(tailStart), tailStart]);
for (let at = 2; at < layers; at++) {
  widths[at] = Math.sqrt(-2 * Math.log(layerArea / widths[at - 1] + density(widths[at - 1])));
}

function fromTail(random) {
  for (;;) {
    const beyond = -Math.log1p(-random()) / tailStart;
    if (-2 * Math.log1p(-random()) > beyond * beyond) return tailStart + beyond;
  }
}

/** For the one draw in a hundred that lies outside its layer's box. NaN if it is rejected. */
function fromEdge(layer, x, random) {
  if (layer === 0) return Math.sign(x) * fromTail(random);
  const low = density(widths[layer]);
  return low + random() * (density(widths[layer + 1]) - low) < density(x) ? x : NaN;
}

/** As in NumPy, one draw of an integer generator gives both the layer and the place in it. */
export function fillWithNormals(values, random) {
  let word = (random() * 2 ** 32) | 1;
  for (let at = 0; at < values.length;) {
    word ^= word << 13;
    word ^= word >>> 17;
    word ^= word << 5;
    const layer = word & (layers - 1);
    let x = (word >> 8) * 2 ** -23 * widths[layer];
    if (Math.abs(x) >= widths[layer + 1]) x = fromEdge(layer, x, random);
    if (!Number.isNaN(x)) values[at++] = x;
  }
}
