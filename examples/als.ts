// Recommends items by alternating least squares. Each rank has all ratings of some users, and solves for those users
// alone. The items' equations are added up over all ranks.
//
//   lockstep run examples/als.ts --input ratings.csv --partition-by user --table items=items.csv --output picks
import { peers, sum } from "lockstep";
import { z } from "zod";

type Ratings = { item: number; rating: number }[];

/** Adds one rating to the normal equations of a vector: `rank` rows, each with its right-hand side at the end. */
function addRating(system: Float64Array, other: Float64Array, rating: number): void {
  const rank = other.length;
  for (let row = 0; row < rank; row++) {
    for (let column = 0; column < rank; column++) system[row * (rank + 1) + column] += other[row] * other[column];
    system[row * (rank + 1) + rank] += other[row] * rating;
  }
}

/** Gauss-Jordan elimination. With `l2` on its diagonal the system is positive definite, and needs no pivoting. */
function solve(system: Float64Array, rank: number, l2: number): Float64Array {
  const rows = Array.from({ length: rank }, (_, row) => system.slice(row * (rank + 1), (row + 1) * (rank + 1)));
  rows.forEach((row, at) => (row[at] += l2));
  for (const [at, pivot] of rows.entries()) {
    for (const row of rows.filter((other) => other !== pivot)) {
      const factor = row[at] / pivot[at];
      for (let column = at; column <= rank; column++) row[column] -= factor * pivot[column];
    }
  }
  return Float64Array.from(rows, (row, at) => row[rank] / row[at]);
}

const dot = (a: Float64Array, b: Float64Array): number => a.reduce((total, value, at) => total + value * b[at], 0);

export default peers({
  params: z.object({
    rank: z.int().min(1).default(4),
    l2: z.number().positive().default(0.05),
    rounds: z.int().min(1).default(15),
  }),

  async load(partition, ctx) {
    const numbers = new Map(ctx.table("items").map(({ item }, number) => [String(item), number]));
    const byUser = new Map<string, Ratings>();
    for await (const row of partition.rows()) {
      const [user, item] = [String(row.user), numbers.get(String(row.item))];
      if (item === undefined) throw new Error(`The item ${row.item} is not in the table of items.`);
      if (!byUser.has(user)) byUser.set(user, []);
      byUser.get(user).push({ item, rating: Number(row.rating) });
    }
    return byUser;
  },

  async run(peer) {
    const { rank, l2, rounds } = peer.params;
    const catalogue = peer.table("items");
    const systemSize = rank * (rank + 1);
    const systemOf = (all: Float64Array, item: number) => all.subarray(item * systemSize, (item + 1) * systemSize);
    const randomItems = () => catalogue.map(() => Float64Array.from({ length: rank }, () => peer.random()));
    let items = await peer.broadcast(0, peer.rank === 0 ? randomItems() : undefined);

    function solveUser(ratings: Ratings): Float64Array {
      const system = new Float64Array(systemSize);
      for (const { item, rating } of ratings) addRating(system, items[item], rating);
      return solve(system, rank, l2);
    }

    for (let round = 0; round < rounds; round++) {
      const own = new Float64Array(catalogue.length * systemSize);
      for (const ratings of peer.data.values()) {
        const user = solveUser(ratings);
        for (const { item, rating } of ratings) addRating(systemOf(own, item), user, rating);
      }
      const all = await peer.allReduce(own, sum);
      items = items.map((_, item) => solve(systemOf(all, item), rank, l2));
    }

    const own = { users: peer.data.size, ratings: 0, squaredError: 0 };
    for (const [user, ratings] of peer.data) {
      const vector = solveUser(ratings);
      const scores = items.map((item) => dot(vector, item));
      for (const { item, rating } of ratings) own.squaredError += (scores[item] - rating) ** 2;
      own.ratings += ratings.length;
      const rated = new Set(ratings.map(({ item }) => item));
      const picks = [...scores.keys()].filter((item) => !rated.has(item)).sort((a, b) => scores[b] - scores[a]);
      peer.write({ user, vector, picks: picks.slice(0, 3).map((item) => catalogue[item].title) });
    }
    const { users, ratings, squaredError } = await peer.allReduce(own, sum);
    return { users, items: items.length, rmse: Math.sqrt(squaredError / ratings) };
  },
});
