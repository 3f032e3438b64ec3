import { Metadata, status } from "@grpc/grpc-js";
import { expect, test } from "vitest";
import { LockstepError } from "../../base/errors.js";
import { fromStatus, toStatus } from "./grpc-conventions.js";

test.for(["x", " ", "語", "😀", "\ud800"])("the details of a long message of %j fit into a trailer", (character) => {
  const { details } = toStatus(new LockstepError("invalid", `Start ${character.repeat(50_000)}`));
  expect(encodeURI(details).length).toBeLessThan(7 * 1024);
  expect(details).toMatch(/^Start .{500,}\.\.\.$/u);
});

test("INTERNAL is final from a service, and passing from a broken connection, whatever its words", () => {
  const details = "Received RST_STREAM with code 2";
  expect(fromStatus(toStatus(new Error(details))).code).toBe("internal");
  expect(fromStatus({ code: status.INTERNAL, details: "Write error", metadata: new Metadata() }).code).toBe(
    "unavailable",
  );
});
