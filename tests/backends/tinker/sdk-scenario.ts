// One training cycle against the hosted stand-in, for hopsmith's client and for the official Python SDK.
// `npm run bench -- backends --sdk` runs this file with the SDK's interpreter, and it prints what the SDK sent and got.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { uniqBy } from "es-toolkit/array";
import { seedOf } from "../../../lib/backends/tinker/model.ts";
import { packageFile } from "../../../lib/util/release.ts";
import { type LoggedRequest, STAND_IN_MODEL, startTinkerServer } from "../../support/tinker-server.ts";

export const SCENARIO = {
  key: "tml-a-key-for-the-stand-in",
  model: { baseModel: STAND_IN_MODEL, rank: 4, seed: 7 },
  /** Each has three tokens of context. Three rows take two chunks. */
  rows: [
    [5, 6, 7, 8],
    [9, 10, 11, 12, 13, 14],
    [15, 16, 17, 18, 19],
  ],
  update: { learningRate: 0.125, weightDecay: 0.25, maxGradientNorm: 0.5 },
  sample: { context: [5, 6, 7], seed: seedOf("sdk", 3), maxTokens: 5, temperature: 0.5, stopTokens: [2] },
};

export interface Exchange {
  requests: LoggedRequest[];
  results: unknown;
}

/** The SDK also asks for the name of each model's tokenizer, and downloads no file. */
const UNSHARED_ROUTES = /^(get_info|session_heartbeat|\/files\/)/;

/** Requests may overlap and repeat, so they are compared as a set. */
export async function exchangeWith(client: (url: string) => Promise<unknown>): Promise<Exchange> {
  const server = await startTinkerServer({ apiKey: SCENARIO.key, chunkLength: 2 });
  const results = await client(server.url).finally(() => server.close());
  const shared = server.requests.filter(({ route }) => !UNSHARED_ROUTES.test(route));
  // The SDK's first poll may ask for a result's size alone, to bound its memory. hopsmith never does.
  for (const { body } of shared) if (body?.allow_metadata_only) body.allow_metadata_only = false;
  const nameOf = ({ route, body }: LoggedRequest): string =>
    [route, body?.request_id, body?.session_id, body?.model_id, body?.seq_id].join();
  const requests = uniqBy(shared, (request) => JSON.stringify(request));
  return JSON.parse(JSON.stringify({ requests: requests.sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1)), results }));
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const script = packageFile("scripts/bench/backends/sdk_cycle.py");
  const exchange = await exchangeWith(async (url) => {
    const { stdout } = await promisify(execFile)(process.argv[2], [script, url, JSON.stringify(SCENARIO)]);
    return JSON.parse(stdout);
  });
  console.log(JSON.stringify(exchange));
}
