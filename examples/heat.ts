// The heat equation on a rod whose ends are held at 0. Each rank owns a stretch of it, and trades the cells at its
// edges (the halo) with its neighbours in every step.
//
//   lockstep run examples/heat.ts --containers 2 --param steps=500
import { peers, sum, type Peer } from "lockstep";

const width = 16;

export default peers({
  async run(peer: Peer<{ steps?: number }, undefined, { step: number; cells: Float64Array }>) {
    const { rank, size, params } = peer;
    const sine = (_: number, at: number) => Math.sin((Math.PI * (rank * width + at + 1)) / (size * width + 1));
    let { step, cells } = peer.restored ?? { step: 0, cells: new Float64Array(width).map(sine) };

    while (step < (params.steps ?? 500)) {
      if (rank > 0) peer.send(rank - 1, cells[0]);
      if (rank < size - 1) peer.send(rank + 1, cells[width - 1]);
      const halo = new Map((await peer.sync<number>()).map(({ from, value }) => [from, value]));
      const [left, right] = [halo.get(rank - 1) ?? 0, halo.get(rank + 1) ?? 0];
      cells = cells.map((cell, at, old) => cell + ((old[at - 1] ?? left) - 2 * cell + (old[at + 1] ?? right)) / 4);
      if (++step % 100 === 0) await peer.checkpoint({ step, cells });
    }
    return { heat: await peer.allReduce(cells.reduce(sum), sum) };
  },
});
