import { connect } from "node:net";
import { basename, dirname } from "node:path";
import { text } from "node:stream/consumers";
import { LockstepError } from "../../base/errors.js";
import { barrierOpenReply, barrierPattern, barrierSocketVariable } from "../../cluster/command-groups.js";

async function waitAt(name: string, socket: string): Promise<boolean> {
  // A socket's address may be only about 100 bytes long.
  process.chdir(dirname(socket));
  const connection = connect(`./${basename(socket)}`);
  connection.write(`${name}\n`);
  return (await text(connection)) === barrierOpenReply;
}

/** Returns once every instance of the job has reached the barrier. */
export async function barrier(name: string): Promise<void> {
  const socket = process.env[barrierSocketVariable];
  if (!barrierPattern.test(name)) {
    const rule = 'Use up to 128 letters, digits, ".", "-" and "_", with a letter or a digit first.';
    throw new LockstepError("invalid", `${JSON.stringify(name)} is not a valid name for a barrier. ${rule}`);
  }
  if (!socket) {
    throw new LockstepError(
      "invalid",
      `lockstep barrier works only in a command of a YAML job, which is given ${barrierSocketVariable}.`,
    );
  }
  if (await waitAt(name, socket).catch(() => false)) return;
  process.stderr.write(`This instance was stopped before the barrier ${name} opened.\n`);
  process.exitCode = 1;
}
