// Logistic regression by Newton's method on the raw columns. It shares no code with the product.

/** Solves A x = b by Gaussian elimination with partial pivoting. */
export function solve(matrix, right) {
  const rows = matrix.map((row, i) => [...row, right[i]]);
  const size = rows.length;
  for (let j = 0; j < size; j++) {
    let pivot = j;
    for (let i = j + 1; i < size; i++) if (Math.abs(rows[i][j]) > Math.abs(rows[pivot][j])) pivot = i;
    [rows[j], rows[pivot]] = [rows[pivot], rows[j]];
    for (let i = 0; i < size; i++) {
      const factor = i === j ? 0 : rows[i][j] / rows[j][j];
      for (let k = j; k <= size; k++) rows[i][k] -= factor * rows[j][k];
    }
  }
  return rows.map((row, i) => row[size] / row[i]);
}

/** The distance between two vectors or matrices, as a share of the second one's norm. */
export function relativeError(found, expected) {
  const [a, b] = [[found].flat(2), [expected].flat(2)];
  if (a.length !== b.length) return Infinity;
  return Math.hypot(...a.map((value, i) => value - b[i])) / Math.hypot(...b);
}

/**
 * Minimises the weighted mean log loss + l2/2 x the squared coefficients. `x` holds rows, and `y` class indices. The
 * answer has the shape of the built-in's result: flat for two classes, and by class for more.
 */
export function newton({ x, y, l2, weights = y.map(() => 1) }) {
  const classCount = Math.max(...y) + 1;
  const outputs = classCount === 2 ? 1 : classCount;
  const width = x[0].length + 1;
  const size = outputs * width;
  const total = weights.reduce((sum, weight) => sum + weight);
  const isIntercept = (index) => index % width === width - 1;

  function evaluate(theta) {
    const gradient = theta.map((value, i) => (isIntercept(i) ? 0 : l2 * value));
    const hessian = theta.map((_, i) => theta.map((_, j) => (i === j && !isIntercept(i) ? l2 : 0)));
    const penalty = theta.reduce((sum, value, i) => sum + (value * gradient[i]) / 2, 0);
    let loss = 0;
    x.forEach((features, r) => {
      const row = [...features, 1];
      const share = weights[r] / total;
      const scores = Array.from({ length: outputs }, (_, c) =>
        row.reduce((s, v, j) => s + v * theta[c * width + j], 0),
      );
      const all = outputs === 1 ? [0, ...scores] : scores;
      const top = Math.max(...all);
      const logSum = top + Math.log(all.reduce((sum, score) => sum + Math.exp(score - top), 0));
      const chances = scores.map((score) => Math.exp(score - logSum));
      loss += share * (logSum - all[y[r]]);
      for (let i = 0; i < size; i++) {
        const c = Math.floor(i / width);
        const factor = share * row[i % width];
        gradient[i] += factor * (chances[c] - Number(y[r] === (outputs === 1 ? 1 : c)));
        for (let j = 0; j < size; j++) {
          const d = Math.floor(j / width);
          hessian[i][j] += factor * row[j % width] * chances[c] * (Number(c === d) - chances[d]);
        }
      }
    });
    // A softmax ignores a shift of all intercepts. This keeps their sum at 0.
    for (let i = width - 1; outputs > 1 && i < size; i += width) {
      for (let j = width - 1; j < size; j += width) hessian[i][j] += 1;
    }
    return { theta, loss, value: loss + penalty, gradient, hessian };
  }

  let at = evaluate(new Array(size).fill(0));
  for (let iteration = 0; iteration < 100; iteration++) {
    const step = solve(at.hessian, at.gradient);
    if (Math.hypot(...step) <= 1e-10 * Math.hypot(...at.theta)) {
      const rows = Array.from({ length: outputs }, (_, c) => at.theta.slice(c * width, (c + 1) * width));
      const shaped = (values) => (outputs === 1 ? values[0] : values);
      const [coefficients, intercept] = [rows.map((row) => row.slice(0, -1)), rows.map((row) => row.at(-1))];
      return { coefficients: shaped(coefficients), intercept: shaped(intercept), loss: at.loss };
    }
    const from = at;
    let length = 2;
    do {
      length /= 2;
      at = evaluate(from.theta.map((value, i) => value - length * step[i]));
    } while (!(at.value <= from.value + 1e-13));
  }
  throw new Error("Newton's method did not converge.");
}
