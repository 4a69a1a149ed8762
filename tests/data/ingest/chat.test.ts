import { join } from "node:path";
import { quotedString } from "@duckdb/node-api";
import { describe, expect, test } from "vitest";
import { readPrompts, readSftExamples } from "../../../lib/data/ingest/chat.ts";
import { withDatabase } from "../../../lib/lake/duckdb.ts";
import { refusal, scratchFolder } from "../../lake/fixtures.ts";
import { assistant, fileOf, jsonLines, turnLines, user } from "./files.ts";

const options = { dataset: "mine" };
const rowsFile = (...rows: unknown[]): string => fileOf("rows.jsonl", jsonLines(...rows));

describe("a prompt and its reference are read from the layout of", () => {
  const shareGpt = [
    { from: "human", value: "Q" },
    { from: "gpt", value: "R" },
  ];
  test.each<[string, object, string[], string | null]>([
    ["IFEval", { key: 7, prompt: "Q", kwargs: [{}] }, ["user: Q"], null],
    ["prompt and completion", { prompt: "Q", completion: " R" }, ["user: Q"], "R"],
    ["TRL", { prompt: [user("Q")], completion: [assistant("R")] }, ["user: Q"], "R"],
    ["Alpaca", { instruction: "Q", input: "I", output: "R", text: "Q I R" }, ["user: Q\n\nI"], "R"],
    ["Dolly", { instruction: "Q", context: "C", response: "R", category: "qa" }, ["user: Q\n\nC"], "R"],
    ["OpenOrca", { system_prompt: "S", question: "Q", response: "R" }, ["system: S", "user: Q"], "R"],
    ["LLaMA-Factory", { instruction: "Q2", history: [["Q", "R"]] }, ["user: Q", "assistant: R", "user: Q2"], null],
    ["ShareGPT", { id: "x", conversations: shareGpt, system: "S" }, ["system: S", "user: Q"], "R"],
    ["WildChat", { conversation: [{ ...user("Q"), toxic: false }, assistant("R")], turn: 1 }, ["user: Q"], "R"],
    [
      "UltraChat",
      { prompt: "Q", messages: [user("Q"), assistant("R"), user("Q2")] },
      ["user: Q", "assistant: R", "user: Q2"],
      null,
    ],
    ["OpenAI's parts", { Messages: [{ Role: "USER", Content: [{ type: "text", text: "Q" }] }] }, ["user: Q"], null],
    ["MT-Bench", { question_id: 1, turns: ["Q", "Q2"] }, ["user: Q", "user: Q2"], null],
    [
      "MT-Bench's references",
      { turns: ["Q", "Q2"], reference: ["R", "R2"] },
      ["user: Q", "assistant: R", "user: Q2"],
      "R2",
    ],
    ["LIMA", { conversations: ["Q", "R"] }, ["user: Q"], "R"],
    ["Capybara", { conversation: [{ input: "Q", output: "R" }] }, ["user: Q"], "R"],
    ["SlimOrca", { conversations: shareGpt.map((turn, weight) => ({ ...turn, weight })) }, ["user: Q"], "R"],
    ["MATH", { problem: "Q", solution: "R", answer: "4" }, ["user: Q"], "R"],
    ["Arena-Hard", { turns: [{ content: "Q" }] }, ["user: Q"], null],
    ["a transcript", { prompt: "\n\nHuman: Q\n\nAssistant:", response: " R" }, ["user: Q"], "R"],
    ["text that looks like a list", { prompt: '["a", "b"]', response: '["c"]' }, ['user: ["a", "b"]'], '["c"]'],
    [
      "a reply that looks like a list",
      { system: "S", messages: [user("Q")], response: '["c"]' },
      ["system: S", "user: Q"],
      '["c"]',
    ],
  ])("%s", async (_, row, messages, reference) => {
    const [prompt] = (await readPrompts(rowsFile(row), options)).rows;
    expect([turnLines(prompt.messages), prompt.reference]).toEqual([messages, reference]);
  });
});

test("a CSV cell may hold the turns as JSON, and they give the same row", async () => {
  const messages = [user("Q"), assistant("R")];
  const python = `"[{'role': 'user', 'content': 'Q'}]"`;
  const csv = fileOf("rows.csv", `Messages\n"${JSON.stringify(messages).replaceAll('"', '""')}"\n${python}\nHello\n`);
  const { rows, rejects } = await readPrompts(csv, options);
  expect(rows).toEqual((await readPrompts(rowsFile({ messages }), options)).rows);
  expect(rejects.map(({ reason, item }) => `${item.line}: ${reason}`)).toEqual([
    "3: the turns are not valid JSON",
    "4: the conversation is not a list of turns",
  ]);
});

test("in a file of one column a comma is text, and a title is not that column", async () => {
  const prompts = async (csv: string) =>
    (await readPrompts(fileOf("rows.csv", csv), options)).rows.flatMap(({ messages }) => turnLines(messages));
  expect(await prompts('prompt\nChat, say hello.\n"Yes, ""quoted"""')).toEqual([
    "user: Chat, say hello.",
    'user: Yes, "quoted"',
  ]);
  expect(await prompts("Prompts\nprompt;topic\nHello, you;greeting")).toEqual(["user: Hello, you"]);
});

test("the map outranks the messages, and a file with no prompt is refused", async () => {
  const file = rowsFile({ Frage: "Mapped", messages: [user("Q")] });
  const { rows } = await readPrompts(file, { ...options, map: { prompt: "Frage" } });
  expect(turnLines(rows[0].messages)).toEqual(["user: Mapped"]);
  expect(await refusal(readPrompts(rowsFile({ Frage: "Q" }), options))).toContain("--map prompt=COLUMN");
  expect(await refusal(readSftExamples(rowsFile({ prompt: "Q" }), options))).toContain("--map response=COLUMN");
});

describe("SFT examples", () => {
  const call = { name: "search_web", arguments: { query: "Oslo", k: 3 } };
  const trajectory = [
    "system: S",
    "user: Q",
    'assistant: search_web({"query":"Oslo","k":3})',
    "tool: T",
    "assistant: R",
  ];
  const around = (turn: object, result = "T") => ({
    messages: [{ role: "system", content: "S" }, user("Q"), turn, { role: "tool", content: result }, assistant("R")],
  });

  test.each<[string, object]>([
    ["TRL", around({ role: "assistant", tool_calls: [{ type: "function", function: call }] })],
    [
      "OpenAI",
      around({
        ...assistant(null),
        tool_calls: [{ id: "c", function: { ...call, arguments: JSON.stringify(call.arguments) } }],
      }),
    ],
    ["ShareGPT", around({ from: "function_call", value: JSON.stringify(call) })],
    [
      "tags",
      around(assistant(`<tool_call>\n${JSON.stringify(call)}\n</tool_call>`), "<tool_response>\nT\n</tool_response>"),
    ],
  ])("keep their system message and the tool calls of %s", async (_, row) => {
    const [example] = (await readSftExamples(rowsFile(row), options)).rows;
    expect(turnLines(example.messages)).toEqual(trajectory);
    expect(example).toMatchObject({ kind: "trajectory", tool_calls: 1, teacher: "import", behaviour: "imported" });
  });

  test("keep the numbers in a call's arguments in Parquet too", async () => {
    const source = rowsFile(around({ role: "assistant", tool_calls: [{ function: call }] }));
    const path = join(scratchFolder(), "rows.parquet");
    await withDatabase((db) =>
      db.run(`COPY (FROM read_json($1, hive_partitioning = false)) TO ${quotedString(path)}`, [source]),
    );
    expect(turnLines((await readSftExamples(path, options)).rows[0].messages)).toEqual(trajectory);
  });

  test("with no call are style examples, and may share the file's id", async () => {
    const { rows } = await readSftExamples(
      rowsFile(...["R", "R2"].map((output) => ({ id: 1, instruction: "Q", output }))),
      options,
    );
    expect(rows).toMatchObject(Array(2).fill({ kind: "style", source_id: "1", tool_calls: 0, tool_choice: null }));
  });

  test("that cannot be trained on are rejects", async () => {
    const conversations = [
      [user("Q"), assistant("R")],
      [user("Q")],
      [assistant("R")],
      [user("Q"), assistant("")],
      [user("Q"), { role: "tool", content: "T" }, assistant("R")],
      [user("Q"), { role: "narrator", content: "R" }],
      [user([{ type: "image_url", image_url: { url: "a.png" } }]), assistant("R")],
      [user("Q"), { ...assistant("Bad"), weight: 0 }],
      [user("Q"), assistant("R")],
    ];
    const { read, rejects } = await readSftExamples(
      rowsFile(...conversations.map((messages) => ({ messages }))),
      options,
    );
    expect(read).toBe(9);
    expect(rejects.map(({ reason, item }) => `${item.line}: ${reason}`)).toEqual([
      "2: no response to the last turn",
      "3: no prompt",
      "4: an assistant's turn is empty",
      "5: a tool's result follows no call",
      "6: a turn has an unknown role",
      "7: a turn has a part that is not text",
      "8: a turn has weight 0, which cannot be stored",
      "9: duplicate of an earlier row",
    ]);
  });
});

test("a reply's weight of 0 may be written 0.0", async () => {
  const row = '{"messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "R", "weight": 0.0}]}';
  expect(await refusal(readSftExamples(fileOf("rows.jsonl", row), options))).toContain("weight 0");
});

describe("a reply that the file labels bad", () => {
  const exchange = (reply: string) => ({ messages: [user(`Is it ${reply}?`), assistant(reply)] });

  test.each([
    [{ label: true }, { label: false }],
    [{ label: "WAHR" }, { label: "FALSCH" }],
    [{ label: "Good." }, { label: "Bad." }],
    [{ Label: "1.0" }, { Label: "0.0" }],
    [{ feedback: "thumbs_up" }, { feedback: "thumbs_down" }],
    [{ meta: { is_correct: "TRUE" } }, { meta: { is_correct: "FALSE" } }],
  ])("is neither a target nor a reference: %j", async (good, bad) => {
    const file = rowsFile({ ...exchange("Fine"), ...good }, { ...exchange("Poor"), ...bad });
    const { rows, rejects } = await readSftExamples(file, options);
    expect(rows.map(({ messages }) => messages[1].content)).toEqual(["Fine"]);
    expect(rejects).toMatchObject([{ reason: "the reply is labelled bad", item: { line: 2 } }]);
    expect((await readPrompts(file, options)).rows.map(({ reference }) => reference)).toEqual(["Fine", null]);
  });

  test("on a scale of its own makes the import ask", async () => {
    const file = rowsFile({ ...exchange("Fine"), rating: 5 }, { ...exchange("Poor"), rating: 1 });
    expect(await refusal(readSftExamples(file, options))).toContain("--map label=");
    expect((await readSftExamples(file, { ...options, map: { label: "" } })).rows).toHaveLength(2);
  });
});

test("a held-out row is neither an SFT example nor a training prompt, unless the split is ignored", async () => {
  const file = rowsFile(...["train_sft", "test"].map((split) => ({ prompt: "Q", response: split, info: { split } })));
  for (const read of [readSftExamples, readPrompts]) {
    expect((await read(file, options)).rejects).toMatchObject([{ item: { line: 2 } }]);
    expect((await read(file, { ...options, map: { split: "" } })).rejects).toEqual([]);
  }
});

test("chat prompts that are all held out stay, to be evaluated on", async () => {
  expect((await readPrompts(rowsFile({ prompt: "Q", split: "test" }), options)).rows).toHaveLength(1);
});

test("the truth beside a model's response is the prompt's reference", async () => {
  const file = rowsFile({ user_input: "Q", response: "Basel", ground_truth: "Bern", is_correct: false });
  expect((await readPrompts(file, options)).rows[0].reference).toBe("Bern");
});

test("a part is text by its type, whichever field holds it", async () => {
  const parts = [
    { type: "text", value: "Q" },
    { type: "input_text", text: { value: "Q2" } },
    { type: "image", value: "a.png" },
  ];
  const { rows, rejects } = await readPrompts(
    rowsFile(...parts.map((part) => ({ messages: [user([part])] }))),
    options,
  );
  expect(rows.flatMap(({ messages }) => turnLines(messages))).toEqual(["user: Q", "user: Q2"]);
  expect(rejects).toMatchObject([{ reason: "a turn has a part that is not text" }]);
});

describe("reasoning", () => {
  const replied = (turn: object) => ({ messages: [user("Q"), turn] });
  const thought = { type: "thinking", thinking: "T" };

  test.each([
    replied({ ...assistant("R"), reasoning_content: "T" }),
    replied({ ...assistant("R"), reasoning_content: "", reasoning: "T" }),
    replied(assistant([thought, { type: "text", text: "R" }])),
    replied(assistant("<think>\nT\n</think>\n\nR")),
    { prompt: "Q", response: "T\n</think>\n\nR" },
    { prompt: "Q", reasoning: "T", response: "R" },
  ])("is kept beside an example's reply, and is no part of a reference, in %j", async (row) => {
    const [example] = (await readSftExamples(rowsFile(row), options)).rows;
    expect(example.messages[1]).toMatchObject({ reasoning: "T", content: "R" });
    expect((await readPrompts(rowsFile(row), options)).rows[0].reference).toBe("R");
  });

  test("is not searched for calls, and a reply may mention its tags", async () => {
    const call = "<tool_call>\n<function=search_web>\n<parameter=query>\nx\n</parameter>\n</function>\n</tool_call>";
    const reply = "Put it between <think> and </think>\nin the turn.";
    const messages = [
      user("Q"),
      assistant(`<think>${call}</think>${call}`),
      { role: "tool", content: "X" },
      assistant(reply),
    ];
    const [example] = (await readSftExamples(rowsFile({ messages }), options)).rows;
    expect(turnLines(example.messages)).toEqual([
      "user: Q",
      'assistant: search_web({"query":"x"})',
      "tool: X",
      `assistant: ${reply}`,
    ]);
    expect(example.messages.map(({ reasoning }) => reasoning)).toEqual([undefined, call, undefined, undefined]);
  });

  test("that is cut off is no reply", async () => {
    const path = rowsFile(replied(assistant("<think>Answer: R")));
    await expect(readSftExamples(path, options)).rejects.toThrow("only reasoning");
  });
});
