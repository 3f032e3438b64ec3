// Of 4,000 rows, each of the last 400 waits for 40 ms.
import { setTimeout } from "node:timers/promises";
import { map } from "lockstep";

export default map({ each: (row) => (row.id < 3_600 ? row : setTimeout(40, row)) });
