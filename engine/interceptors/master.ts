// The master of a job that has interceptors. It wraps the master of the job's kind, runs the hooks between its answers,
// and ends the job early if one asks.
//
// All hooks between two supersteps run before the answer that may be committed, so a master that resumes runs none of
// them again. Their reports and states are in the tally, which is committed with the job's snapshot.
import { messageOf } from "../../base/errors.js";
import type { OutputPiece } from "../runtime/output-buffer.js";
import type { Report, Tally } from "../runtime/report.js";
import type { Contribution, Master, MasterAnswer, MasterRole } from "../runtime/roles.js";
import { decodeValue } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";
import { toJson } from "../values/json.js";
import type { HookName } from "./definition.js";
import { noModel, type HookRequest, type MasterHooks, type ModelView, type Stop } from "./master-hooks.js";
import type { InterceptorSupport } from "./support.js";

type Inner = Master & Pick<MasterRole, "tally" | "addReports" | "position">;

interface Settings {
  /** The `ending` of the inner master's host, which this one sets. */
  readonly ending: { from: number };
  readonly support: InterceptorSupport;
  readonly hooks: MasterHooks;
  /** True if partitions have an `afterJob`, which takes one more meeting at the barrier. */
  readonly hasAfterJobRound: boolean;
}

export class InterceptedMaster implements Master {
  private startedAtMs = 0;
  private stop: Stop | undefined;
  /** What the job and the hooks have written since the last answer. */
  private output: OutputPiece[] = [];
  /** Set once the job has its result. */
  private end: { readonly supersteps: number; readonly json: string } | undefined;

  constructor(
    private readonly inner: Inner,
    private readonly settings: Settings,
  ) {}

  async start(loadReports: readonly Report[]): Promise<MasterAnswer> {
    await this.recall();
    await this.runHooks("beforeJob", 0, noModel);
    return this.beforeSuperstep(this.taken(await this.inner.start(loadReports)));
  }

  async resume(supersteps: number, snapshot: Uint8Array, tally: Tally): Promise<MasterAnswer> {
    await this.recall();
    // A job that resumes another has that one's commit, and none of its other files. A committed stop stands: the
    // snapshot may hold work that was cut short for it, and the hook that asked may never ask again.
    if (tally.endedEarly) this.decide({ ...tally.endedEarly, superstep: supersteps });
    return this.answer(this.taken(await this.inner.resume(supersteps, snapshot, tally)));
  }

  async update(superstep: number, contribution: Contribution, wantsSnapshot: boolean): Promise<MasterAnswer> {
    if (this.end) {
      this.addReports(contribution.reports);
      return this.afterJob();
    }
    const answer = this.taken(await this.inner.update(superstep, contribution, wantsSnapshot));
    const { supersteps } = answer;
    if (answer.kind === "result") this.end = { supersteps, json: answer.json };
    else if (superstep >= this.settings.ending.from && this.settings.support.earlyEnd === "cut-off") {
      this.end = { supersteps, json: this.resultSoFar() };
    }
    await this.runHooks("afterSuperstep", superstep, answer.kind === "result" ? noModel : this.modelView());
    if (!this.end) return this.beforeSuperstep(answer);
    if (!this.settings.hasAfterJobRound) return this.afterJob();
    const release = encodeValue(undefined, "release");
    return { kind: "release", supersteps, release, flags: { isAfterJob: true }, ...this.takeEffects() };
  }

  private async recall(): Promise<void> {
    const { startedAtMs, stop } = await this.settings.hooks.recall();
    this.startedAtMs = startedAtMs;
    this.decide(stop);
  }

  private decide(stop: Stop | undefined): void {
    this.stop = stop;
    this.settings.ending.from = stop?.superstep ?? Infinity;
  }

  private async beforeSuperstep(answer: MasterAnswer): Promise<MasterAnswer> {
    await this.runHooks("beforeSuperstep", answer.supersteps, this.modelView());
    return this.answer(answer);
  }

  /** The answer that starts a superstep. The job counts as ended early only once it gets to the superstep of its stop. */
  private answer(answer: MasterAnswer): MasterAnswer {
    const { stop, inner } = this;
    if (!stop || answer.kind === "result" || answer.supersteps < stop.superstep) {
      return { ...answer, ...this.takeEffects() };
    }
    inner.tally.endedEarly = { interceptor: stop.interceptor, reason: stop.reason };
    return { ...answer, flags: { isEndingEarly: true }, ...this.takeEffects() };
  }

  private async afterJob(): Promise<MasterAnswer> {
    const { supersteps, json } = this.end!;
    await this.runHooks("afterJob", supersteps - 1, noModel, json);
    return { kind: "result", supersteps, json, ...this.takeEffects() };
  }

  private async runHooks(fn: HookName, superstep: number, view: ModelView, resultJson?: string): Promise<void> {
    const { inner, startedAtMs, stop, settings } = this;
    const canStop = settings.support.earlyEnd !== "never";
    const request: HookRequest = { fn, superstep, tally: inner.tally, startedAtMs, stop, canStop, resultJson };
    const outcome = await settings.hooks.run(request, view);
    inner.tally.interceptorStates = outcome.states;
    this.addReports(outcome.reports);
    this.decide(outcome.stop);
  }

  private modelView(): ModelView {
    const { model } = this.settings.support;
    const { position } = this.inner;
    if (!model || !position) return noModel;
    if (model === "value") {
      return {
        model: () => decodeValue(encodeValue(position.model, "model")),
        modelJson: () => (position.model === undefined ? undefined : toJson(position.model, "model")),
      };
    }
    const modelJson = (): string | undefined => model(position as never);
    return { modelJson, model: (): unknown => JSON.parse(modelJson() ?? "null") ?? undefined };
  }

  /** The result of a job that has returned none in its last superstep. */
  private resultSoFar(): string {
    const { position } = this.inner;
    const warn = (outcome: string): void =>
      this.addReports([
        { warnings: [`The job returned no result when ctx.isLast was true, so its result ${outcome}`] },
      ]);
    try {
      const json = toJson(position ?? null, "position");
      warn(position ? "is its model and state." : "is null.");
      return json;
    } catch (error) {
      warn(`is null. Its model and state are not JSON: ${messageOf(error)}`);
      return "null";
    }
  }

  private addReports(reports: readonly Report[]): void {
    this.output = this.output.concat(this.inner.addReports(reports));
  }

  private taken(answer: MasterAnswer): MasterAnswer {
    this.output = this.output.concat(answer.output);
    return answer;
  }

  /** The tally is a copy, since a commit may be written on this thread after the next hooks have run. */
  private takeEffects(): Pick<MasterAnswer, "tally" | "output"> {
    const { tally } = this.inner;
    const { counters, metrics, warnings } = tally;
    return {
      tally: { ...tally, counters: new Map(counters), metrics: new Map(metrics), warnings: [...warnings] },
      output: this.output.splice(0),
    };
  }
}
