import { readdirSync } from "node:fs";
import { inCheckout } from "../support/command.js";

/** The releases that have a folder of stored data here. */
export const releases = readdirSync(inCheckout("test/formats")).filter((name) => /^\d/.test(name));

export const storedBy = (release: string, name: string): string => inCheckout(`test/formats/${release}/${name}`);
