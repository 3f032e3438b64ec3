// Fits y = slope * x + intercept by gradient descent. Each partition makes its own noisy points.
import { iterative } from "lockstep";

export default iterative({
  load: (_partition, ctx) =>
    Array.from({ length: 10_000 }, () => {
      const x = 2 * ctx.random() - 1;
      return { x, y: 3 * x + 2 + 0.1 * (ctx.random() - 0.5) };
    }),

  init: () => ({ model: { slope: 0, intercept: 0 } }),

  compute(points, { slope, intercept }) {
    const sums = { slope: 0, intercept: 0, loss: 0, points: points.length };
    for (const { x, y } of points) {
      const error = slope * x + intercept - y;
      sums.slope += error * x;
      sums.intercept += error;
      sums.loss += error * error;
    }
    return sums;
  },

  combine: (a, b) => ({
    slope: a.slope + b.slope,
    intercept: a.intercept + b.intercept,
    loss: a.loss + b.loss,
    points: a.points + b.points,
  }),

  update(total, { model }, ctx) {
    ctx.metric("loss", total.loss / total.points);
    const step = { slope: total.slope / total.points, intercept: total.intercept / total.points };
    if (Math.hypot(step.slope, step.intercept) < 1e-9 || ctx.isLast) return { result: model };
    return { model: { slope: model.slope - step.slope, intercept: model.intercept - step.intercept } };
  },
});
