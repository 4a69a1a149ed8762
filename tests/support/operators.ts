// What onnxruntime really ran, and where, from its own profiler.
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { InferenceSession } from "onnxruntime-node";
import { vi } from "vitest";

/** `work` must release the programs that it compiles. */
export async function watchOperators<T>(work: () => Promise<T>) {
  const folder = mkdtempSync(join(tmpdir(), "hopsmith-profile-"));
  const { create } = InferenceSession;
  const spy = vi.spyOn(InferenceSession, "create").mockImplementation(async (model, options) => {
    const profileFilePrefix = join(folder, String(spy.mock.calls.length));
    const session = await create(model, { ...options, enableProfiling: true, profileFilePrefix });
    const release = session.release.bind(session);
    session.release = () => {
      session.endProfiling();
      return release();
    };
    return session;
  });
  try {
    const result = await work();
    const operators = readdirSync(folder)
      .flatMap((file) => JSON.parse(readFileSync(join(folder, file), "utf8")))
      .filter(({ cat, args }) => cat === "Node" && args.provider)
      .map(({ args }) => ({ name: args.op_name, provider: args.provider, inputs: args.input_type_shape }));
    return { result, operators };
  } finally {
    spy.mockRestore();
    rmSync(folder, { recursive: true, force: true });
  }
}
