// Loads from the lake what the report and `hopsmith ui` show of one run, whether or not the run has ended.
import { quotedString } from "@duckdb/node-api";
import type { QuestionRow } from "../../../schemas/datasets.ts";
import type { RolloutRow, StepRow } from "../../../schemas/records.ts";
import { SYNTHESIZED } from "../../../schemas/settings.ts";
import type { DatasetRef } from "../../../schemas/tables.ts";
import { trainingRun } from "../../backends/policy.ts";
import { SEED_STATS_KEY, type SeedStats, VERIFIED_KEY } from "../../data/questions/stats.ts";
import { selectRows } from "../../lake/query.ts";
import { outputKey } from "../../runs/outputs.ts";
import { Run } from "../../runs/run.ts";
import { type RunSummary, summarizeRun } from "../summary.ts";
import { findManifests, selectFromVersions } from "../versions/select.ts";

interface SynthesisSummary {
  /** The run that made the questions, which may be an earlier one. */
  sourceRunId: string;
  seedStats: SeedStats | null;
  /** The number of published questions, not counting format variants. */
  verified?: number;
  published: number;
  /** The version of the questions, once there is one. */
  ref?: DatasetRef;
}

export interface ReportData {
  run: Run;
  summary: RunSummary;
  /** The summary of the run whose training is shown: this one, unless it only evaluates. */
  trainingSummary: RunSummary;
  synthesis: SynthesisSummary | null;
  rejects: { stage: string; reason: string; n: number }[];
  passes: { passes: number; kept: boolean; n: number }[];
  /** The k of pass@k. */
  passSamples: number;
  steps: StepRow[];
  spend: { role: string; model: string; calls: number; stored: number; tokens: number; cost_usd: number | null }[];
}

/** The stages at which a seed can be rejected, in order. */
export const SYNTHESIS_STAGES = ["seed", "chain", "question", "verify"];

const ORIGINALS = "FROM questions WHERE format IS NULL";
const QUESTIONS_SHOWN = 6;
const MAX_ROLLOUTS_SHOWN = 16;

async function synthesisOf(run: Run): Promise<SynthesisSummary | null> {
  const { lake, plan } = run;
  const ownRef = await run.findResult<DatasetRef>(outputKey("questions"));
  const ref = ownRef ?? Object.values(plan.questions).find(({ dataset }) => dataset === SYNTHESIZED);
  if (!ref)
    return plan.stages.includes("questions")
      ? { sourceRunId: run.id, seedStats: (await run.findResult(SEED_STATS_KEY)) ?? null, published: 0 }
      : null;
  const [manifest] = await findManifests(lake, "questions", [ref]);
  // The version has expired.
  if (!manifest) return null;
  const source = ownRef ? run : await Run.find(lake, manifest.origin.runId ?? "");
  const [{ published }] = await selectFromVersions<{ published: number }>(
    lake,
    "questions",
    [ref],
    `SELECT count(*) AS published ${ORIGINALS}`,
  );
  return {
    sourceRunId: source?.id ?? run.id,
    seedStats: (await source?.findResult<SeedStats>(SEED_STATS_KEY)) ?? null,
    verified: await source?.findResult<number>(VERIFIED_KEY),
    published,
    ref,
  };
}

/** A few questions, taken from each kind in turn. Ids are hashes, so their order is a fixed shuffle. */
export async function sampleQuestions({ run, synthesis }: ReportData): Promise<QuestionRow[]> {
  if (!synthesis?.ref) return [];
  const order =
    "row_number() OVER (PARTITION BY kind, hops ORDER BY id), row_number() OVER (PARTITION BY kind ORDER BY id), id";
  return selectFromVersions(
    run.lake,
    "questions",
    [synthesis.ref],
    `${ORIGINALS} ORDER BY ${order} LIMIT ${QUESTIONS_SHOWN}`,
  );
}

/** The group with the widest spread of rewards, in the latest step that had a non-zero advantage. */
export async function widestRewardGroup({ run, trainingSummary, steps }: ReportData): Promise<RolloutRow[]> {
  const grpo = steps.filter(({ stage }) => stage === "grpo");
  const last = grpo.findLast(({ zero_advantage_share }) => Number(zero_advantage_share) < 1) ?? grpo.at(-1);
  if (!last) return [];
  return selectRows(
    run.lake,
    `WITH own AS MATERIALIZED (FROM rollouts WHERE stage = 'grpo' AND step = ${last.step})
     FROM own WHERE group_id = (
       SELECT group_id FROM own GROUP BY ALL ORDER BY max(reward) - min(reward) DESC NULLS LAST, group_id LIMIT 1)
     ORDER BY reward DESC NULLS LAST, sample LIMIT ${MAX_ROLLOUTS_SHOWN}`,
    trainingSummary.id,
  );
}

/** Counts the run's rejects, plus the synthesis rejects of the run that made its questions, if that is another. */
async function rejectsOf({ id, lake }: Run, sourceRunId = id): Promise<ReportData["rejects"]> {
  const rejects: ReportData["rejects"] = [];
  for (const owner of new Set([sourceRunId, id])) {
    const stages = owner === id ? "true" : `stage IN (${SYNTHESIS_STAGES.map(quotedString)}, 'publish')`;
    const sql = `SELECT stage, reason, count(*) AS n FROM rejects WHERE ${stages} GROUP BY ALL ORDER BY n DESC, stage, reason`;
    rejects.push(...(await selectRows<ReportData["rejects"][number]>(lake, sql, owner)));
  }
  return rejects;
}

async function passesOf(run: Run): Promise<ReportData["passes"]> {
  const calibrated = await run.findResult<DatasetRef>(outputKey("calibration"));
  if (!calibrated) return [];
  const sql = `SELECT passes, kept, count(*) AS n FROM rubrics WHERE passes IS NOT NULL GROUP BY ALL ORDER BY ALL`;
  return selectFromVersions(run.lake, "rubrics", [calibrated], sql);
}

/** Spend by role and model. A cached response is free, whether or not its model has a price. */
const SPEND_SQL = `SELECT role, model, count(*) FILTER (NOT cached) AS calls, count(*) FILTER (cached) AS stored,
    coalesce(sum(input_tokens + output_tokens) FILTER (NOT cached), 0) AS tokens,
    CASE WHEN count(cost_usd) = count(*) THEN sum(cost_usd) END AS cost_usd
  FROM calls GROUP BY ALL ORDER BY cost_usd DESC NULLS LAST, role, model`;

export async function loadReportData(run: Run): Promise<ReportData> {
  const { id, lake } = run;
  const trained = run.plan.command === "eval" ? await trainingRun(run) : run;
  const summary = await summarizeRun(run);
  const synthesis = (await synthesisOf(run)) ?? (await synthesisOf(trained));
  const steps = (await lake.records("steps", trained.id)).sort((a, b) => a.step - b.step);
  return {
    run,
    summary,
    trainingSummary: trained === run ? summary : await summarizeRun(trained),
    synthesis,
    rejects: await rejectsOf(run, synthesis?.sourceRunId),
    passes: await passesOf(trained),
    passSamples: trained.settings.rubrics.samples,
    steps,
    spend: await selectRows(lake, SPEND_SQL, id),
  };
}
