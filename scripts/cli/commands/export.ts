// The `export` command, which writes a trained model, or datasets for another trainer.
import { readdir } from "node:fs/promises";
import { resolve } from "node:path";
import { trainingRun } from "../../../lib/backends/policy.ts";
import { type DatasetFormat, exportDatasets, leftOutOf, loadExportData } from "../../../lib/deploy/export/datasets.ts";
import { describeLeftOut } from "../../../lib/deploy/export/left-out.ts";
import { exportModel, type ModelKind } from "../../../lib/deploy/export/model.ts";
import { resolveTrainedModel } from "../../../lib/deploy/export/trained-model.ts";
import { Run } from "../../../lib/runs/run.ts";
import { stopSignal } from "../../../lib/util/stop-signal.ts";
import { InputError } from "../../../schemas/errors.ts";
import type { ModelName } from "../../../schemas/run.ts";
import { TINY } from "../../../schemas/settings.ts";
import { type CommonOptions, withLake } from "../project.ts";
import { logLine, oneLine, print, table } from "../terminal/output.ts";

interface ExportOptions extends CommonOptions {
  out: string;
  model?: ModelName;
}

export async function exportRun(kind: ModelKind, id: string | undefined, options: ExportOptions): Promise<void> {
  await withLake(options, async (lake) => {
    const trained = await resolveTrainedModel(lake, id, options.model);
    const { run, name } = trained;
    const folder = resolve(options.out);
    const stop = stopSignal();
    const files = await exportModel(kind, trained, folder, stop).catch((error: unknown) => {
      throw stop.reason ?? error;
    });
    if (kind === "adapter" && run.settings.policy === TINY)
      logLine(
        `The adapter's base model is not on any hub. Write it with \`hopsmith export model ${run.id} --model base\`.`,
      );
    const wrote = oneLine(`Wrote the ${name} ${kind} of the run ${run.id} to ${folder}.`);
    print(options, { kind, run: run.id, model: name, folder, files }, wrote);
  });
}

export async function exportData(kind: DatasetFormat, id: string | undefined, options: ExportOptions): Promise<void> {
  if (options.model) throw new InputError(`\`export ${kind}\` writes datasets, not a model. Leave out --model.`);
  const folder = resolve(options.out);
  await withLake(options, async (lake, settings) => {
    const named = id === undefined ? undefined : await Run.open(lake, id);
    const run = named?.plan.command === "eval" ? await trainingRun(named) : named;
    const data = await loadExportData(lake, run, settings);
    const rows = await exportDatasets(lake, kind, data, folder, options.folder);
    const leftOut = leftOutOf(kind, data);
    const files = ["README.md", ...Object.keys(rows)];
    files.push(...(await readdir(folder)).filter((name) => !files.includes(name)));
    const wrote = oneLine(`Wrote these files and their dataset card to ${folder}.`);
    const counts = table(["file", "rows"], Object.entries(rows));
    const next =
      kind === "verl" ? ["The folder also has the tools, the reward and train.sh. README.md says how to train."] : [];
    const text = [wrote, counts, ...leftOut.map((one) => `Left out ${describeLeftOut(one)}`), ...next].join("\n");
    print(options, { kind, run: run?.id ?? null, folder, files, rows, leftOut }, text);
  });
}
