// What a caller shows: its token, which can be rotated while it runs, and its certificates.
/** Certificates and keys are PEM text. */
export interface TlsOptions {
  /** The authority that signs the other end's certificate. @default those that Node trusts */
  readonly ca?: string;
  /** This end's own certificate, with any intermediate ones after it. */
  readonly cert?: string;
  readonly key?: string;
  /** The name that a server's certificate must have. @default the host in its address */
  readonly serverName?: string;
}

/** What a caller shows. `token` is read anew for each call, so that it can be rotated. */
export interface Credentials {
  readonly token: string;
  /** Without it, connections are in plain text. */
  readonly tls?: TlsOptions;
}
