// Serves a method of the public API: its call passes the gate, and its handler sees the jobs as the caller may.
import type { Call, RpcServer } from "../../../cluster/rpc/server.js";
import type { ServerMethod } from "../../../cluster/rpc/transport.js";
import type { CallGate, Holding } from "./call-gate.js";
import type { JobQueries } from "./job-queries.js";

type Handler<Given, Answer> = (given: Given, queries: JobQueries, call: Call<"client">) => Answer;

export class PublicServer {
  constructor(
    private readonly server: RpcServer,
    private readonly gate: CallGate,
    private readonly queriesOf: (team: string) => JobQueries,
  ) {}

  unary<Request, Response>(
    method: ServerMethod<Request, Response>,
    handle: Handler<Request, NoInfer<Response> | Promise<NoInfer<Response>>>,
  ): void {
    this.server.unary(method, "client", (request, call) => this.answer({}, handle, request, call));
  }

  upload<Request, Response>(
    method: ServerMethod<Request, Response>,
    handle: Handler<AsyncIterable<Request>, Promise<NoInfer<Response>>>,
  ): void {
    this.server.upload(method, "client", (requests, call) => this.answer({ streams: 1 }, handle, requests, call));
  }

  /** A stream's turn ends with its first response. */
  stream<Request, Response>(
    method: ServerMethod<Request, Response>,
    holdingOf: (request: Request) => Holding,
    handle: Handler<Request, AsyncIterable<NoInfer<Response>>>,
  ): void {
    const { gate, queriesOf } = this;
    this.server.stream(method, "client", async function* (request, call) {
      const { team } = call.caller;
      const { responding, close } = await gate.enter(team, holdingOf(request), call.signal);
      try {
        for await (const response of handle(request, queriesOf(team), call)) {
          responding();
          yield response;
        }
      } finally {
        close();
      }
    });
  }

  private answer<Given, Response>(
    holding: Holding,
    handle: Handler<Given, Response | Promise<Response>>,
    given: Given,
    call: Call<"client">,
  ): Promise<Response> {
    const { team } = call.caller;
    return this.gate.run(team, holding, call.signal, () => handle(given, this.queriesOf(team), call));
  }
}
