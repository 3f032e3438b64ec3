// Doubles a number in each row, as the peers' `map` workload does.
import { map } from "lockstep";

export default map({ each: ({ id }) => ({ id, twice: 2 * id }) });
