import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { lacks } from "./availability.js";
import { findProgram } from "./programs.js";
import { scratch } from "./scratch.js";

const openssl = () => findProgram("openssl", { debian: ["openssl"], conda: ["openssl"] });

export const lacksOpenssl = () => lacks("openssl", openssl());

/** A new certificate authority. `ca`, and the `cert` and `key` that `issue` gives, are paths. */
export function createAuthority(folder = scratch()) {
  function create(name, ...more) {
    const [cert, key] = [join(folder, `${name}.crt`), join(folder, `${name}.key`)];
    const newKey = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key];
    execFileSync(openssl(), ["req", "-x509", ...newKey, "-out", cert, "-subj", `/CN=${name}`, ...more], {
      stdio: "pipe",
    });
    return { cert, key };
  }
  const root = create("authority");
  return {
    ca: root.cert,
    /** Without `names`, such as "DNS:lockstep", it is good for a client only. */
    issue(name, names) {
      const use = names ? `subjectAltName=${names}` : "extendedKeyUsage=clientAuth";
      return create(name, "-CA", root.cert, "-CAkey", root.key, "-addext", "basicConstraints=CA:FALSE", "-addext", use);
    },
  };
}

/** The same fields, with each file's text in place of its path. */
export const contentsOf = (paths) =>
  Object.fromEntries(Object.entries(paths).map(([name, path]) => [name, readFileSync(path, "utf8")]));
