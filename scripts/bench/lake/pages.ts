// Times each page of `hopsmith ui` on the filled lake. A page needs no script to show, so its time is its response's.
import { createHash } from "node:crypto";
import { cpuSeconds, timeRuns } from "../measure.ts";
import { startCommand } from "../project.ts";
import { OTHER_RUN, RUN } from "./fill.ts";

const md5 = (text: string): string => createHash("md5").update(text).digest("hex");
const OLDEST_ROLLOUT = md5("1/0").slice(0, 16);

/** Each page's address, and text that it has only if it found its rows. */
const PAGES: Record<string, [path: string, expected: string]> = {
  runs: ["/", OTHER_RUN],
  run: [`/run?run=${RUN}`, "Sampler-to-trainer KL"],
  compare: [`/compare?from=${RUN}&to=${OTHER_RUN}`, "Sampler-to-trainer KL"],
  log: [`/log?run=${RUN}`, "completed"],
  settings: [`/settings?run=${RUN}`, "grpo.groupSize"],
  rollouts: ["/rollouts", "1,000,000 rollouts"],
  rolloutsOfStep: ["/rollouts?step=7&grade=wrong&kind=question", "step 7"],
  rolloutsOfRareKind: ["/rollouts?kind=comparison", "step 1981"],
  rolloutsOfPrompt: ["/rollouts?prompt=q0", OLDEST_ROLLOUT],
  rolloutsWithAbsentWord: ["/rollouts?q=absent", "Search further"],
  rollout: [`/rollout?run=${RUN}&id=${OLDEST_ROLLOUT}&stage=grpo&step=1`, "Open the question"],
  questions: ["/questions?skip=50000", "100,000 questions"],
  question: ["/question?dataset=synthesized&id=q99999", "<mark>"],
  document: ["/document?id=d19999", "Questions that quote it"],
  rubrics: ["/rubrics", "10,000 rubrics"],
  rubric: ["/rubric?dataset=rubrics&id=r9999", "Criteria"],
  demonstrations: ["/demonstrations", "10,000 demonstrations"],
  demonstration: ["/demonstration?dataset=sft&id=s9999", "search_web"],
  rejects: ["/rejects?reason=reason_7", "5,000 rejects"],
  verdicts: ["/verdicts", "0 verdicts"],
  search: [`/search?q=${md5("d7a")}`, "<mark>"],
};

interface PageFigures {
  seconds: number;
  /** The server's CPU time, over all its threads. */
  cpuSeconds: number;
}

export interface UiFigures {
  /** The time until the command prints its address, in which it reads the latest runs. It has no target. */
  startSeconds: number;
  /** Each page's first opening. */
  pages: Record<string, PageFigures>;
}

export async function timePages(project: string): Promise<UiFigures> {
  const started = performance.now();
  const { printed, stop } = await startCommand<{ url: string }>(project, "ui", "--port", "0");
  const figures: UiFigures = { startSeconds: Math.round(performance.now() - started) / 1000, pages: {} };
  try {
    for (const [name, [path, expected]] of Object.entries(PAGES)) {
      const before = await cpuSeconds(project);
      const [seconds] = await timeRuns(1, async () => {
        const response = await fetch(printed.url + path);
        if (!(await response.text()).includes(expected) || !response.ok)
          throw new Error(`The page ${path} lacks "${expected}".`);
      });
      figures.pages[name] = { seconds, cpuSeconds: Number(((await cpuSeconds(project)) - before).toFixed(2)) };
    }
    return figures;
  } finally {
    await stop();
  }
}
