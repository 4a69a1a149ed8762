// Successive refreshes through the command line, with the model teacher.
import { describe, expect, test } from "vitest";
import { standInReply } from "../../../scripts/bench/data/stand-in.ts";
import { dataOf } from "../../support/model-server.ts";
import { factory, promptOf } from "./fixtures.ts";

const user = factory();
const originals = () => user.sql("FROM questions WHERE dataset = 'synthesized' AND format IS NULL ORDER BY id");
const quoting = (rows, id) => rows.filter(({ chain }) => chain.some(({ document_id }) => document_id === id));
const ids = (rows) => rows.map(({ id }) => id);

describe("a corpus that changes", () => {
  let [first, questions] = [undefined, undefined];

  test("gives verified questions, with their teacher and prompts on record, in about the estimated calls", async () => {
    await user.configure("changing");
    const { summary: dry, requests: none } = await user.night("refresh", "--dry-run");
    first = await user.night("refresh");
    expect(first.code, first.stderr).toBe(0);
    questions = await originals();
    expect(questions.length).toBeGreaterThan(30);
    for (const { teacher, prompt_hash, chain } of questions) {
      expect([teacher, prompt_hash]).toEqual(["local/stand-in", expect.stringMatching(/^\w{16}$/)]);
      for (const hop of chain)
        expect(user.documents.find(({ id }) => id === hop.document_id)?.text).toContain(hop.quote);
    }
    const [{ paid }] = await user.sql("SELECT count(*) AS paid FROM calls WHERE NOT cached");
    expect(paid).toBe(first.requests.length);
    expect(none).toEqual([]);
    expect(dry.estimate.calls / paid).toBeGreaterThan(0.5);
    expect(dry.estimate.calls / paid).toBeLessThan(2);
  });

  test("costs nothing and publishes nothing new when nothing has changed", async () => {
    expect((await user.night("refresh", "--dry-run")).summary.estimate.calls).toBe(0);
    const { summary, requests } = await user.night("refresh");
    expect(requests).toEqual([]);
    expect(summary.datasets).toEqual(first.summary.datasets);
    expect(summary.seeds).toEqual({ worked: 0, reused: 100, deferred: 0, retired: 0 });
  });

  test("editing 1 document of 100 redoes only what depends on it, and deleting one retires its questions", async () => {
    const edited = questions[0].chain[0].document_id;
    const deleted = questions.find((row) => quoting([row], edited).length === 0).chain.at(-1).document_id;
    const rows = user.documents.map((row) =>
      row.id === edited ? { ...row, text: `${row.text} Little else is known.` } : row,
    );
    user.writeCorpus(rows);
    const second = await user.night("refresh");
    const [{ resting }] = await user.sql(
      `SELECT count(*) AS resting FROM work_items WHERE dataset LIKE 'seeds-%' AND '${edited}' IN [e.document_id FOR e IN evidence]`,
    );
    expect(second.summary.seeds).toMatchObject({ worked: resting, retired: 0 });
    expect(second.requests.length).toBeGreaterThan(0);
    expect(second.requests.length).toBeLessThan(first.requests.length / 10);
    // The quotes are still in the document, so its questions are verified again but not rewritten.
    expect(second.requests.map(promptOf)).not.toContain("questions_write");
    expect(await originals()).toEqual(questions);

    user.writeCorpus(rows.filter(({ id }) => id !== deleted));
    const third = await user.night("refresh");
    expect(quoting(await originals(), deleted)).toEqual([]);
    const retired = await user.sql(
      `SELECT item->>'id' AS id FROM rejects WHERE reason = 'retired' AND run_id = '${third.summary.id}' ORDER BY 1`,
    );
    expect(ids(retired)).toEqual(ids(quoting(questions, deleted)));
  });

  test("keeps the last version when a refresh loses most of it, until the gate is relaxed", async () => {
    const before = await originals();
    // The first seeds must not all fail, or the run would stop early.
    const [spared] = await user.sql("FROM questions WHERE split = 'train' AND format IS NULL AND answer <> '' LIMIT 1");
    user.interfere = (body) => {
      if (promptOf(body) !== "questions_review") return undefined;
      const { questions: asked } = dataOf<{ questions: { question: string }[] }>(body);
      const reviews = standInReply(body).json.reviews.map((review, index) => ({
        ...review,
        supported: asked[index].question === spared.question,
      }));
      return { json: { reviews } };
    };
    const bad = await user.night("refresh", "--id", "bad", "--set", "teacher.judge=local/harsh");
    expect([bad.code, bad.summary.status]).toEqual([2, "failed"]);
    expect(bad.stderr).toMatch(/The questions fell from \d+ to 1, so the gate gates.maxShrink/);
    expect(await originals()).toEqual(before);
    const accepted = await user.night("resume", "bad", "--set", "gates.maxShrink=1");
    expect(accepted.summary.status, accepted.stderr).toBe("completed");
    expect(ids(await originals())).toEqual([spared.id]);
  });
});

test("a run resumes once an unknown model is fixed; cut-off replies are retried only with a higher token limit", async () => {
  const settings = (model: string, maxTokens: number) => ({
    teacher: { model, maxTokens },
    questions: { limit: 10 },
    gates: { maxErrorShare: 0.9 },
  });
  const cut = new Set<string>();
  const interfere = (body) => {
    if (body.model === "typo") return { status: 404, body: { error: { code: "model_not_found", message: "No." } } };
    if (promptOf(body) !== "questions_write" || body.max_tokens > 1000) return undefined;
    if (cut.size < 3) cut.add(body.messages[1].content);
    return cut.has(body.messages[1].content) ? { text: '{"plan": "It', finishReason: "length" } : undefined;
  };
  async function night(model: string, maxTokens: number, ...args: string[]) {
    await user.configure("fixed", settings(model, maxTokens));
    user.interfere = interfere;
    return user.night(...args);
  }
  const failed = await night("local/typo", 1000, "refresh", "--id", "fix");
  expect([failed.code, failed.stderr]).toEqual([2, expect.stringContaining("typo")]);
  expect((await user.night("resume", "fix", "--set", "teacher.model=null")).stderr).toMatch(/recipe.*Start a new run/);
  await user.configure("fixed", { ...settings("", 1000), teacher: { maxTokens: 1000 } });
  user.interfere = interfere;
  expect((await user.night("resume", "fix")).stderr).toContain("The run keeps teacher.model, though the settings file");
  expect((await night("local/stand-in", 1000, "resume", "fix")).summary.status).toBe("completed");
  expect(await user.sql("SELECT item->>'reply' AS reply FROM rejects WHERE reason = 'cut_off'")).toEqual(
    Array(3).fill({ reply: '{"plan": "It' }),
  );
  expect((await user.night("refresh")).requests).toEqual([]);
  const withMoreTokens = await night("local/stand-in", 2000, "refresh");
  expect(withMoreTokens.summary.seeds).toMatchObject({ worked: 3, reused: 7 });
  expect(withMoreTokens.requests.map(promptOf).filter((name) => name === "questions_write")).toHaveLength(3);
});

test("after every document has changed, a limit keeps the demonstrations that can be replayed, and pays for no other", async () => {
  await user.configure("limited", { questions: { limit: 30 } });
  const rowsOf = ({ summary }) => summary.datasets.sft_examples.rows;
  const whole = await user.night("refresh");
  user.writeCorpus(user.documents.map((row, index) => ({ ...row, url: `https://new.example.org/${index}` })));
  const trial = await user.night("refresh", "--limit", "2");
  expect(rowsOf(trial), trial.stderr).toBeGreaterThan(0.6 * rowsOf(whole));
  expect(trial.requests.length).toBeLessThan(whole.requests.length / 5);
  expect(rowsOf(await user.night("refresh"))).toBe(rowsOf(whole));
  user.writeCorpus(user.documents);
});

test("questions whose recheck hits an outage are not rewritten, and a repeated refusal does not fail the gate", async () => {
  await user.configure("outage", { questions: { limit: 10 }, gates: { maxShrink: 1 } });
  await user.night("refresh");
  const before = await user.sql("SELECT id, chain FROM questions WHERE format IS NULL ORDER BY id");
  const edited = before[0].chain[0].document_id;
  user.writeCorpus(user.documents.map((row) => (row.id === edited ? { ...row, text: `${row.text} No more.` } : row)));
  user.interfere = () => ({ status: 400, body: { error: { code: "content_filter", message: "No." } } });
  const refused = await user.night("refresh", "--set", "gates.maxErrorShare=1");
  expect(refused.requests.length, refused.stderr).toBeGreaterThan(0);
  const again = await user.night("refresh", "--set", "gates.maxErrorShare=0");
  expect([again.code, again.requests.length > 0], again.stderr).toEqual([0, true]);
  user.interfere = () => undefined;
  const recovered = await user.night("refresh");
  expect(recovered.requests.map(promptOf)).not.toContain("questions_write");
  expect(await user.sql("SELECT id, chain FROM questions WHERE format IS NULL ORDER BY id")).toEqual(before);
});
