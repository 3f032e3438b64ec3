/** Times the gaps between its calls. The first `warmUp` are left out, and it returns their median once it has `rounds`. */
export function stopwatch({ warmUp, rounds }) {
  const times = [];
  return () => {
    if (times.push(performance.now()) <= warmUp + rounds) return undefined;
    const gaps = times.slice(warmUp + 1).map((time, at) => time - times[warmUp + at]);
    return gaps.sort((a, b) => a - b)[gaps.length >> 1];
  };
}
