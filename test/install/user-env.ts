import { cleanEnv } from "../support/command.js";

/** The variables of a user's shell. What `npm run` tells its scripts would point a second npm at this checkout. */
export function userEnv() {
  const kept = Object.entries(cleanEnv()).filter(([name]) => !/^npm_(package|lifecycle|config_local)/.test(name));
  return {
    ...Object.fromEntries(kept),
    NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS,
    npm_config_prefer_offline: "true",
    npm_config_audit: "false",
    npm_config_fund: "false",
    // `npx` must fail, and not fetch another package of that name, if the install has left no command.
    npm_config_yes: "false",
  };
}
