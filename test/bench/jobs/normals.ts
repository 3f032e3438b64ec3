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

export function fillWithNormals(values, random) {
  for (let at = 0; at < values.length;) {
    const scaled = layers * random();
    const layer = scaled | 0;
    const x = (2 * (scaled - layer) - 1) * widths[layer];
    if (Math.abs(x) < widths[layer + 1]) values[at++] = x;
    else if (layer === 0) values[at++] = Math.sign(x) * fromTail(random);
    else {
      const [low, high] = [density(widths[layer]), density(widths[layer + 1])];
      if (low + random() * (high - low) < density(x)) values[at++] = x;
    }
  }
}
