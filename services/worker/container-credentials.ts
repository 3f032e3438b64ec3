import type { Credentials, TlsOptions } from "../../sdk/rpc/credentials.js";
import { onAbort } from "../../base/scope.js";
import type { ServiceContext, ServiceOptions } from "../common/service.js";
import { containerToken, type ContainerCaller } from "../common/tokens.js";

export interface CredentialsContext extends Pick<ServiceOptions, "credentials">, Pick<ServiceContext, "tokenChanges"> {
  /** What containers connect with, if the cluster uses TLS. */
  readonly containerTls?: TlsOptions;
}

/** A container's credentials now. Until `signal` aborts, `renewed` gets new ones whenever the tokens change. */
export function containerCredentials(
  { credentials, containerTls: tls, tokenChanges }: CredentialsContext,
  { jobId, containerId }: Omit<ContainerCaller, "kind">,
  signal: AbortSignal,
  renewed: (credentials: Credentials) => void,
): Credentials {
  const issue = (): Credentials => ({ token: containerToken(credentials.token, jobId, containerId), tls });
  const renew = (): void => renewed(issue());
  tokenChanges.addEventListener("change", renew);
  onAbort(signal, () => tokenChanges.removeEventListener("change", renew));
  return issue();
}
