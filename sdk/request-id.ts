// The names that a client and the resource-manager agree on in a submission: request ids, and URLs for uploaded files.
import { randomUUID } from "node:crypto";

const singleUsePrefix = "single-use-";

/** An id for a call whose caller has given none. Only the client's own retries of that call will repeat it. */
export const singleUseRequestId = (): string => singleUsePrefix + randomUUID();

export const isSingleUse = (requestId: string): boolean => requestId.startsWith(singleUsePrefix);
