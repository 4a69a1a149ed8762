// Has verl's own loaders, tool loop and reward manager take `export verl`, against `hopsmith serve` in the export's
// folder. What its tools answer is compared with our harness on the project's own index.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { range } from "es-toolkit/math";
import { runEpisodes, type Turn, toolResultsOf } from "../../../lib/agent/harness.ts";
import { openCall, searchCall } from "../../../lib/agent/tool.ts";
import { generateSampleCorpus } from "../../../lib/data/demo/corpus.ts";
import { loadExportData } from "../../../lib/deploy/export/datasets.ts";
import { packageFile } from "../../../lib/util/release.ts";
import type { QuestionRow } from "../../../schemas/datasets.ts";
import { message, type ToolCall } from "../../../schemas/messages.ts";
import { Settings } from "../../../schemas/settings.ts";
import { withProjectSearch } from "../../api/search.ts";
import type { PartResult } from "../benchmark.ts";
import {
  hopsmith,
  inScratchProject,
  publicFile,
  startCommand,
  withDefaultLake,
  writeCorpus,
  writeSettings,
} from "../project.ts";
import { ensureVirtualEnv, readJson, runPython } from "../python.ts";

/** Qwen's two call syntaxes, by their template in TRL, and verl's parser for each. */
const CALL_FORMATS: Record<string, string> = { qwen3_instruct_2507: "hermes", qwen3_5_nothink: "qwen3_coder" };
/** Ray must never start, and the Hugging Face libraries have nothing to fetch. */
const OFFLINE = { RAY_ENABLE_AUTO_CONNECT: "0", HF_HUB_OFFLINE: "1", HF_HUB_DISABLE_TELEMETRY: "1" };

/** A document of several passages, so that `open_page` has something to read on in. */
const MANUAL = {
  id: "manual",
  title: 'The "Quillon" kiln',
  text: range(8)
    .map(
      (step) =>
        `## Step ${step}\n\n${step === 0 ? "Unbolt the flue. " : ""}${`Turn valve ${step} once more. `.repeat(50)}`,
    )
    .join("\n\n"),
};

interface GradingCase {
  gold: string;
  reply: string;
  correct: boolean;
}

interface VerlResult {
  template: string;
  callFormat: string;
  rows: Record<string, number>;
  rollouts: { reward: number; results: string[] }[];
  caseRewards: number[];
}

const turn = (content: string, ...toolCalls: ToolCall[]): Turn => ({ content, toolCalls, cutOff: false });

/** Only the first should be paid. */
function rolloutsFor({ question, answer }: QuestionRow): Record<string, Turn[]> {
  const search = turn("", searchCall(question.slice(0, 200)));
  return {
    right: [
      turn("", searchCall("Unbolt the flue"), searchCall(question.slice(0, 200))),
      turn("Reading on.", openCall(1)),
      turn("", openCall(1), openCall(999)),
      turn("", searchCall("past the budget")),
      turn(`It is in [web:2].\nAnswer: ${answer}`),
    ],
    wrong: [search, turn("", searchCall("x".repeat(300))), turn("Answer: Nobody Atall")],
    answerInNote: [{ ...search, content: `Answer: ${answer}` }, turn("I could not find it.")],
    answerInReasoning: [search, turn(`<think>\nAnswer: ${answer}\n</think>\nI could not find it.`)],
    neverReplies: range(7).map(() => ({ ...search, content: `Answer: ${answer}` })),
  };
}

function harnessResults(project: string, rollouts: readonly Turn[][]): Promise<string[][]> {
  return withProjectSearch({ folder: project, log: console.error }, (withSearch) =>
    withSearch(new AbortController().signal, (search) =>
      Promise.all(
        rollouts.map(async (turns) => {
          const left = [...turns];
          const agent = { nextTurns: async () => left.splice(0, 1) };
          const [episode] = await runEpisodes(agent, [[message("user", "?")]], search, Settings.parse({}).agent);
          // verl ends a rollout at its last turn without running that turn's calls, whose results nothing would read.
          return toolResultsOf({
            messages: episode.messages.slice(
              0,
              episode.messages.findLastIndex(({ role }) => role === "assistant"),
            ),
          });
        }),
      ),
    ),
  );
}

export function verl(): Promise<PartResult> {
  return inScratchProject(async (project) => {
    const python = ensureVirtualEnv("export");
    const documents = generateSampleCorpus().documents.map(({ id, title, text }) => ({ id, title, text }));
    const corpus = await writeCorpus(project, [...documents, MANUAL]);
    await writeSettings(project, { corpus, questions: { limit: 60 } });
    await hopsmith(project, "refresh");
    const folder = join(project, "an export");
    const { rows } = await hopsmith<Pick<VerlResult, "rows">>(project, "export", "verl", "--out", folder);
    const { questions } = await withDefaultLake(project, (lake) => loadExportData(lake, undefined, Settings.parse({})));
    const rollouts = rolloutsFor(questions.train[0]);
    const expected = await harnessResults(project, Object.values(rollouts));
    const casesFile = publicFile("../cases/grading.jsonl");
    const lines = existsSync(casesFile) ? readFileSync(casesFile, "utf8").trim().split("\n") : [];
    const cases = lines.map((line): GradingCase => JSON.parse(line));

    const request = join(project, "request.json");
    const templates = Object.keys(CALL_FORMATS);
    writeFileSync(request, JSON.stringify({ folder, templates, rollouts: Object.values(rollouts), cases, expected }));
    const server = await startCommand<{ retrieve: string }>(folder, "serve", "--search-only", "--port", "0");
    try {
      const HOPSMITH_URL = new URL(server.printed.retrieve).origin;
      Object.assign(process.env, OFFLINE, { HOPSMITH_URL, HF_DATASETS_CACHE: join(project, "datasets") });
      runPython(python, [packageFile("scripts/bench/export/verl_check.py"), request]);
    } finally {
      await server.stop();
    }
    const found = readJson<VerlResult[]>(`${request}.out`).map((result) => ({
      template: result.template,
      callFormat: result.callFormat,
      rows: result.rows,
      toolResults: result.rollouts.flatMap(({ results }) => results).length,
      sameAsHarness: isDeepStrictEqual(
        result.rollouts.map(({ results }) => results),
        expected,
      ),
      rewards: Object.fromEntries(Object.keys(rollouts).map((name, index) => [name, result.rollouts[index].reward])),
      gradingCases: cases.length,
      misgraded: cases.filter(({ correct }, index) => result.caseRewards[index] !== Number(correct)).length,
    }));
    const targets = {
      loadsEveryRow: found.every((one) => isDeepStrictEqual(one.rows, rows)),
      callFormat: found.every(({ template, callFormat }) => callFormat === CALL_FORMATS[template]),
      toolResults: found.every(({ sameAsHarness }) => sameAsHarness),
      paysOnlyRight: found.every(({ rewards }) =>
        Object.entries(rewards).every(([name, paid]) => paid === Number(name === "right")),
      ),
      grading: found.every(({ misgraded }) => misgraded === 0),
    };
    return { figures: found, targets, skipped: cases.length > 0 ? [] : ["the grading cases"] };
  });
}
