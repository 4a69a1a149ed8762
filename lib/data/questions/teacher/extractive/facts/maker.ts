// The extractive teacher's lookups, bridges and comparisons, as a question maker.
import type { QuestionKind } from "../../../../../../schemas/datasets.ts";
import { randomStream } from "../../../../../util/random.ts";
import { keepOrReject, type Reject } from "../../../../../util/rejects.ts";
import type { Draft, QuestionMaker, SeedContext } from "../../../kind.ts";
import { askFor } from "./ask.ts";
import { proposeBridges, proposeLookups } from "./bridges.ts";
import { type Pair, proposeComparisons } from "./comparisons.ts";
import { askCommon, askWhether, askWhich, type Contrast } from "./contrasts.ts";
import type { Encyclopedia } from "./encyclopedia.ts";
import type { Workbench } from "./naming.ts";
import { detailOf, hopsOf, type Path, type PathDetail, verifyDraft } from "./paths.ts";

type Proposal = { kind: QuestionKind } & (Pair | { asks: "value"; paths: [Path] });

function word(
  { asks, paths }: Proposal,
  random: () => number,
): (Omit<Contrast, "conclusion"> & Partial<Contrast>) | undefined {
  if (asks !== "value") return { which: askWhich, whether: askWhether, common: askCommon }[asks](paths, random);
  const [path] = paths;
  const question = askFor(path, random);
  const { value, aliases } = path.steps[path.steps.length - 1].fact;
  return question === undefined ? undefined : { question, answer: value, aliases };
}

const PROPOSERS = {
  bridge: { propose: proposeBridges, lacking: "no_bridge" },
  lookup: { propose: proposeLookups, lacking: "no_fact" },
  comparison: { propose: proposeComparisons, lacking: "no_partner" },
} as const;

export function factMaker(encyclopedia: Encyclopedia): QuestionMaker<Proposal, PathDetail[]> {
  const workbench = (context: SeedContext, ...key: string[]): Workbench => ({
    ...context,
    encyclopedia,
    random: randomStream("facts", context.seed, ...key),
  });
  return {
    // Bridges teach the most, and only a seed with a link has any.
    perSeed: { lookup: 0.45, bridge: 4, comparison: 0.25 },
    async propose(context, title, wanted) {
      const entry = await encyclopedia.entry(title);
      if (!entry) {
        context.awaits(title);
        return { kept: [], rejects: [{ stage: "seed", reason: "entity_not_found", item: title }] };
      }
      context.read(entry.passages);
      const kept: Proposal[] = [];
      const rejects: Reject[] = [];
      for (const kind of Object.keys(PROPOSERS) as (keyof typeof PROPOSERS)[]) {
        const count = wanted[kind];
        if (!count) continue;
        const found = await PROPOSERS[kind].propose(workbench(context, title, kind), entry, count);
        for (const one of found) kept.push("asks" in one ? { kind, ...one } : { kind, asks: "value", paths: [one] });
        if (found.length === 0) rejects.push({ reason: PROPOSERS[kind].lacking, item: title });
      }
      return { kept, rejects };
    },
    async write(context, proposals) {
      const kept: Draft<PathDetail[]>[] = [];
      const rejects: Reject[] = [];
      for (const proposal of proposals) {
        const { kind, paths } = proposal;
        const facts = paths.flatMap(({ steps }) =>
          steps.flatMap(({ entry, fact }) => [entry.subject.title, fact.relation, fact.value]),
        );
        const worded = word(proposal, workbench(context, ...facts).random);
        const chain = paths.flatMap((path) => hopsOf(path, worded?.question ?? ""));
        if (worded) kept.push({ kind, ...worded, chain, sources: null, detail: paths.map(detailOf) });
        else rejects.push({ reason: "no_wording", item: { kind, chain } });
      }
      return { kept, rejects };
    },
    check: (context, drafts) =>
      keepOrReject(drafts, async (draft) => (await verifyDraft(workbench(context), draft)) ?? draft),
  };
}
