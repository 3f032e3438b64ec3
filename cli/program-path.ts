import { fileURLToPath } from "node:url";

/** The program of the `lockstep` command. */
export const cliProgram = fileURLToPath(new URL("main.js", import.meta.url));
