// node examples/customers.js [ROWS] [SEED] > customers.csv
// Makes up a table of subscribers as an export would have it: with an id, words, a date, a boolean and blanks.
const [rows = 10_000, seed = 1] = process.argv.slice(2).map(Number);

/** Park and Miller's generator, so that the table is the same every time. */
let state = (seed * 7_654_321) % 2_147_483_647;
function random() {
  state = (state * 48_271) % 2_147_483_647;
  return state / 2_147_483_647;
}
const pick = (values) => values[Math.floor(values.length * random())];

const prices = { basic: 9, plus: 19, family: 29 };
const towns = ["Aarhus", "Bergen", "Cork", "Delft", "Espoo", "Faro", "Graz", "Lyon"];

function customer(number) {
  const plan = pick(Object.keys(prices));
  const town = pick(towns);
  const days = Math.floor(1_800 * random());
  const hours = Math.round(600 * random() ** 2) / 10;
  const tickets = Math.floor(6 * random() ** 3);
  const autopay = random() < 0.6;
  const rating = random() < 0.3 ? undefined : 1 + Math.floor(5 * random() ** 0.6);
  // Customers leave if they are new, unhappy, or pay much for the hours that they use.
  const risk =
    Math.min(3, prices[plan] / (2 * hours + 1)) +
    (days < 180 ? 1.5 : 0) +
    (autopay ? 0.2 : 0.9) * tickets +
    (rating === undefined ? 0.5 : 0.6 * (3 - rating)) +
    (town === "Cork" || town === "Graz" ? 1 : 0);
  const churned = random() < 1 / (1 + Math.exp(5.5 - 1.4 * risk));
  const joined = new Date(Date.UTC(2025, 11, 31 - days)).toISOString().slice(0, 10);
  return [`C${seed}-${number}`, plan, town, joined, hours, tickets, autopay, rating, churned ? "yes" : "no"];
}

console.log("id,plan,town,joined,hours,tickets,autopay,rating,churned");
for (let number = 1; number <= rows; number++) console.log(customer(number).join());
