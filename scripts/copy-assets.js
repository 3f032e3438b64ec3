// Copies the files that the compiled code reads at run time, and that tsc does not emit, to the same places in dist/.
import { copyFileSync, mkdirSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));

function copy(folder, suffix = "") {
  for (const entry of readdirSync(join(root, folder), { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) copy(path, suffix);
    else if (path.endsWith(suffix)) {
      const target = join(root, "dist", path);
      mkdirSync(dirname(target), { recursive: true });
      copyFileSync(join(root, path), target);
    }
  }
}

copy("proto/lockstep");
copy("services", ".lua");
