import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const { BELOW, SHARED, LOCKSTEP_JOB_ID, LOCKSTEP_INDEX, LOCKSTEP_GROUP_SIZE } = process.env;
const folder = join(SHARED, `primes-${LOCKSTEP_JOB_ID}`);
const barrier = (name) => execFileSync("lockstep", ["barrier", name], { stdio: "inherit" });

function isPrime(number) {
  for (let divisor = 2; divisor * divisor <= number; divisor++) if (number % divisor === 0) return false;
  return number > 1;
}

if (process.argv[2] === "count") {
  const edge = (index) => Math.floor((Number(BELOW) * index) / Number(LOCKSTEP_GROUP_SIZE));
  const [from, to] = [edge(Number(LOCKSTEP_INDEX)), edge(Number(LOCKSTEP_INDEX) + 1)];
  let count = 0;
  for (let number = from; number < to; number++) if (isPrime(number)) count++;
  // An instance that is lost runs again from its start, so this must be safe to repeat.
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, `${LOCKSTEP_INDEX}.new`), String(count));
  renameSync(join(folder, `${LOCKSTEP_INDEX}.new`), join(folder, LOCKSTEP_INDEX));
  console.log(`${count} primes from ${from} to ${to - 1}`);
  barrier("counted");
} else {
  barrier("counted");
  const names = readdirSync(folder).filter((name) => !name.endsWith(".new"));
  const counts = names.map((name) => Number(readFileSync(join(folder, name), "utf8")));
  console.log(`There are ${counts.reduce((sum, count) => sum + count)} primes below ${BELOW}.`);
}
