// The teacher that needs no model: statements are clauses of the text, and links are mentions of other titles.

import type { Agent } from "../../../../agent/harness.ts";
import { scriptedAgent } from "../../../../agent/scripted-agent.ts";
import type { Corpus } from "../../../../lake/corpus.ts";
import type { Search, SearchResult } from "../../../../search/search.ts";
import type { QuestionClause, SeedRanker, Teacher } from "../teacher.ts";
import { Encyclopedia } from "./facts/encyclopedia.ts";
import { factMaker } from "./facts/maker.ts";
import { GENERIC_PERSON_NOUNS } from "./lexicon.ts";
import { containsKeywords, hasPhrase, mentionsTitle } from "./matching.ts";
import { backtrackingSolver, closedBookGuess, readingSolver, stepwiseSolver } from "./solvers.ts";
import { ArticleIndex } from "./statements.ts";
import { cleanSentence, isName, splitSentences, stripDisambiguation, tokenize } from "./tokens.ts";
import { kinshipOf, moveBirthYearToDescription, nestClauses, reviewWording } from "./wording.ts";

/** Bump this version with any change that alters the questions, or a refresh will reuse the old ones. */
export const EXTRACTIVE_VERSION = "extractive-10";

const SOLVERS = { stepwise: stepwiseSolver, backtracking: backtrackingSolver, reading: readingSolver };
export const SOLVER_NAMES = Object.keys(SOLVERS);

const SOURCE_SEARCH_RESULTS = 10;

/** The match is lenient on purpose: a missed rival makes a bad question, while a false one only loses a question. */
async function passageFitsClause(
  clause: QuestionClause,
  { title, text }: SearchResult,
  articles: ArticleIndex,
): Promise<boolean> {
  const { description, predicate } = moveBirthYearToDescription(
    // A question may describe a relative by the kinship alone.
    kinshipOf(clause) ? { ...clause, description: "person" } : clause,
  );
  const { object } = clause;
  if (title === object || !containsKeywords(text, predicate)) return false;
  const subject = (await articles.article(title))?.subject;
  if (GENERIC_PERSON_NOUNS.has(description) && subject && subject.kind !== "person") return false;
  if (!containsKeywords(subject?.lead ?? text, description)) return false;
  return splitSentences(text).some(
    (sentence) => containsKeywords(sentence, predicate) && (object === null || mentionsTitle(sentence, object)),
  );
}

function namesIn(text: string): string[] {
  return tokenize(cleanSentence(text))
    .filter(isName)
    .map((token) => token.text.replace(/"|['’]s$/g, ""));
}

/** Counts the entity's own article, plus every other article that names it in a search for its name. */
async function countSources(name: string, search: Search): Promise<number> {
  const others = (await search.search(name, SOURCE_SEARCH_RESULTS)).filter(
    ({ title, text }) => stripDisambiguation(title) !== name && text.includes(name) && namesIn(text).includes(name),
  );
  return 1 + new Set(others.map(({ title }) => title)).size;
}

/** Articles that link to another give the most, and those that another article also names come first. */
export function extractiveSeedRanker(corpus: Corpus, search: Search): SeedRanker {
  const articles = new ArticleIndex(corpus);
  return async (query, passages) => {
    for (const { id, title, text } of passages) {
      const statements = await articles.statements({ documentId: id, title, text });
      if (statements.some(({ object }) => object !== null))
        return (await countSources(stripDisambiguation(query), search)) > 1 ? 0 : 1;
    }
    return (await articles.article(query)) && 2;
  };
}

export function extractiveTeacher(corpus: Corpus, search: Search): Teacher {
  const articles = new ArticleIndex(corpus);
  const closedBookSolver: Agent = {
    nextTurns: async (episodes) =>
      episodes.map(({ messages }) => ({
        content: closedBookGuess(messages.at(-1)?.content ?? ""),
        toolCalls: [],
        cutOff: false,
      })),
  };
  return {
    name: "extractive",
    promptHash: null,
    makers: [factMaker(new Encyclopedia(corpus))],
    async extract(title, retrieved) {
      const subject = (await articles.article(title))?.subject;
      const own = retrieved.filter((passage) => passage.title === title);
      if (!subject || own.length === 0) return undefined;
      const { names, descriptions } = subject;
      const statements = (await Promise.all(own.map((passage) => articles.statements(passage)))).flat();
      // Only a seed's sources matter, and most articles link nowhere, so they are spared the search.
      const sources = statements.some(({ object }) => object !== null) ? await countSources(names[0], search) : 1;
      return { title, names, pages: [title], descriptions, statements, sources };
    },
    async showsRival({ title }, clause, passages) {
      for (const passage of passages)
        if (passage.title !== title && (await passageFitsClause(clause, passage, articles))) return true;
      return false;
    },
    answersAlone: async ({ title, text }, answerNames, closing) =>
      answerNames.some((name) => hasPhrase(`${title}. ${text}`, name)) &&
      splitSentences(text).some((sentence) => containsKeywords(sentence, closing.predicate)),
    writeQuestion: async (clauses) => nestClauses(clauses),
    review: async (question, hops) => reviewWording(question, hops),
    solvers: Object.values(SOLVERS).map(scriptedAgent),
    closedBookSolver,
  };
}
