import { findProgram } from "./programs.js";

/** Debian's command is a script that expects to be installed, so the program behind it is taken. */
export const findChromium = () => findProgram("chromium", { debian: ["chromium"], within: "usr/lib/chromium" });

/** No name resolves, so the browser reaches nothing but loopback. */
export const browserFlags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
