import type { Assignment } from "./assignment.js";

/** Each thread calls this, since each has its own `process.env`. A variable that the job has set itself stays. */
export function adoptS3Variables(assignment: Assignment): void {
  for (const [name, value] of Object.entries(assignment.s3Variables)) process.env[name] ??= value;
}
