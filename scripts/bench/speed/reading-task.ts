// A task for a real model, cheap enough to train and test in minutes: follow two links through a few articles of the
// sample corpus. The articles are given, so no tokens go on searching.
import { range } from "es-toolkit/math";
import { generateSampleCorpus } from "../../../lib/data/demo/corpus.ts";
import type { Model } from "../../../lib/engine/model/parameters.ts";
import type { Completion } from "../../../lib/engine/training/micro-batches.ts";
import type { ChatFormat } from "../../../lib/policy/chat-format.ts";
import { fetchModelFiles } from "../../../lib/policy/hub/cache.ts";
import { chatFormatOf, modelConfigOf, weightsFileOf } from "../../../lib/policy/model-files.ts";
import { tokenizeDemonstration } from "../../../lib/policy/transcript.ts";
import { seededShuffle } from "../../../lib/util/random.ts";
import { message } from "../../../schemas/messages.ts";
import { LoraSettings } from "../../../schemas/settings-training.ts";

export interface RealPolicy {
  model: Model;
  chat: ChatFormat;
}

export interface ReadingRow extends Completion {
  answer: string;
}

/** The model has no fingerprint, so it is quantized afresh, and leaves nothing in the cache. The format is a small policy's. */
export async function realPolicy(name: string): Promise<RealPolicy> {
  const { files } = await fetchModelFiles(name);
  const model = { config: modelConfigOf(files, name), weightsFile: weightsFileOf(files), lora: LoraSettings.parse({}) };
  return { model, chat: chatFormatOf(files, { agent: { format: "compact" } }) };
}

/** Each split has a corpus of its own, so no fact of one is true in the other. */
export function readingRows(chat: ChatFormat, split: "train" | "test", count: number, articles = 3): ReadingRow[] {
  const { documents, graph } = generateSampleCorpus({ seed: split === "train" ? 1 : 2 });
  const indexOf = new Map(graph.map(({ name }, index) => [name, index]));
  const order = seededShuffle(range(graph.length), "reading", split);
  return order.slice(0, count).map((start, row) => {
    const first = graph[start].links[row % 2];
    const middle = indexOf.get(first.to) as number;
    const second = graph[middle].links[(row >> 1) % 2];
    const others = seededShuffle(order, "reading", split, row).filter((index) => index !== start && index !== middle);
    const shown = seededShuffle([start, middle, ...others.slice(0, articles - 2)], "reading", row);
    const question = `${graph[start].name} ${first.phrase} X, and X ${second.phrase} Y. What is Y?`;
    const turns = [
      message("system", "Answer from the text."),
      message("user", [...shown.map((index) => documents[index].text), question].join("\n")),
      message("assistant", `X is ${first.to}.\nAnswer: ${second.to}`),
    ];
    return { ...tokenizeDemonstration(chat, turns, Infinity)[0], answer: second.to };
  });
}

export function isRight(chat: ChatFormat, { answer }: ReadingRow, reply: readonly number[]): boolean {
  return chat.decode(chat.withoutStop(reply)).trim().endsWith(`Answer: ${answer}`);
}
