// Declares the commands and their flags.
import { Argument, Command, Option } from "commander";
import type { ProjectContext } from "../../lib/planning/project.ts";
import { RELEASE } from "../../lib/util/release.ts";
import { logLine, writeStderr } from "./terminal/output.ts";
import * as parse from "./values.ts";

/** The command line's project is its current folder. */
const PROJECT: ProjectContext = {
  folder: process.cwd(),
  log: logLine,
  // A line that wraps cannot be written over.
  redraw: process.stderr.isTTY ? (line) => writeStderr(line.slice(0, process.stderr.columns || undefined)) : undefined,
};

export const program = new Command("hopsmith")
  .description("Turns a corpus into a trained, evaluated search agent.")
  .version(RELEASE)
  .option("--config <file>", "settings file (default: hopsmith.yaml, if it exists)")
  .option("--set <key=value>", "override a setting; may be repeated", parse.repeated)
  .option("--json", "print one JSON value on stdout")
  .configureOutput({ writeErr: writeStderr })
  .configureHelp({ showGlobalOptions: true })
  // Every command receives the global options and the project among its own options.
  .hook("preAction", (root, command) => void Object.assign(command.opts(), root.opts(), PROJECT))
  .exitOverride();

const SQL_FORMATS = ["table", "csv", "json", "parquet"];
const LATEST_TRAINED = "default: the latest run that trained";
const modelOption = (): Option =>
  new Option("--model <name>", "default: the most trained one that the run has").choices(["base", "sft", "grpo"]);

function durationOption(flags: string, description: string, defaultTime?: string): Option {
  return new Option(flags, description)
    .argParser(parse.seconds)
    .default(defaultTime && parse.seconds(defaultTime), defaultTime);
}

/** Adds the flags that choose a run's inputs, whether it starts now or on a schedule. */
function withInputFlags(command: Command): Command {
  return command
    .option("--corpus <file>", "a file, a folder, an s3:// prefix, an import's name, or sample")
    .option("--seeds <file>", "seed queries, one per line")
    .option("--policy <name>", "a Hugging Face name, a folder, or tiny")
    .option("--seed <n>", "random seed; the same seed gives bit-identical results", parse.wholeNumber)
    .option("--limit <n>", "how many seed queries to make questions from", parse.wholeNumber);
}

function pipelineCommand(name: "run" | "refresh" | "train" | "eval", description: string): Command {
  const command = withInputFlags(program.command(name))
    .description(description)
    .option("--id <run>", "name the run")
    .option("--budgets <list>", "search budgets to evaluate, such as 0-10", parse.budgetList)
    .option("--detach", "return at once, and leave the run in the background")
    .option("--dry-run", "check the run, show its plan, cost and changed settings, and start nothing");
  if (name === "run" || name === "eval")
    command
      .option(
        "--models <list>",
        "base, sft, grpo, top-title, RUN:MODEL, RUN@STEP, ENDPOINT/MODEL or MODEL+rag",
        parse.nameList,
      )
      .option("--benchmarks <list>", "synthesized, or imports by name; NAME@VERSION pins a version", parse.nameList)
      .option("--judge <model>", "the ENDPOINT/MODEL that grades (default: a rule)")
      .option("--guardrails", "also measure preference, abstention, language and tool calls");
  return command.action(async () =>
    (await import("./commands/run.ts")).start(name, { ...command.opts(), evaluated: command.args[0] }),
  );
}

program
  .command("init")
  .description("write a commented settings file")
  .option(
    "--model <name>",
    "the teacher, as PROVIDER/MODEL: openai, azure, anthropic, gemini, deepseek, openrouter, ollama, vllm or llamacpp",
  )
  .option("--url <url>", "the teacher's address, where it is not the provider's usual one")
  .option("--cap <dollars>", "the most to spend in a month", parse.dollars)
  .action(async (options) => (await import("./commands/init.ts")).init(options));
pipelineCommand("run", "build the datasets, train and evaluate");
pipelineCommand("refresh", "build the datasets only");
pipelineCommand("train", "train on the latest questions").option(
  "--from <run[@step]>",
  "fork a run: start GRPO from its SFT model, or from one of its GRPO steps",
);
pipelineCommand("eval", "evaluate checkpoints and endpoints side by side").argument("[run]", LATEST_TRAINED);

// Operating runs, and the processes that do their work.
program
  .command("runs")
  .description("list the runs")
  .action(async (options) => (await import("./commands/status.ts")).runs(options));
program
  .command("status <run>")
  .description("show a run's progress and results, or why it stopped and what to do")
  .option("--wait", "wait for the run to end, and exit with 1 unless it completed")
  .action(async (run, options) => (await import("./commands/status.ts")).status(run, options));
program
  .command("logs <run>")
  .description("show a run's stages, retries, errors and changed settings")
  .option("-f, --follow", "keep printing until the run ends")
  .action(async (run, options) => (await import("./commands/status.ts")).logs(run, options));
program
  .command("track <run>")
  .description("write a run's TensorBoard events on this machine, and send its curves to tracking.mlflow")
  .action(async (run, options) => (await import("./commands/track.ts")).track(run, options));
program
  .command("pause <run>")
  .description("stop a run until it is resumed")
  .action(async (run, options) => (await import("./commands/status.ts")).stop("pause", run, options));
program
  .command("resume <run>")
  .description("continue a run from its last finished piece of work, and wait for its end")
  .option("--detach", "return at once, and leave the run in the background")
  .option("--keep-recipe", "ignore edits to the settings file that would change the recipe")
  .action(async (run, options) => (await import("./commands/run.ts")).resume(run, options));
program
  .command("cancel <run>")
  .description("stop a run permanently; its rows and checkpoints stay")
  .action(async (run, options) => (await import("./commands/status.ts")).stop("cancel", run, options));
program
  .command("doctor")
  .description("check Temporal, the lake, each endpoint, search and the device")
  .action(async (options) => (await import("./commands/doctor.ts")).doctor(options));
program
  .command("gc")
  .description("delete files that no run or version refers to, and checkpoints and versions past their keepDays")
  .option("--dry-run", "list the files, and delete nothing")
  .addOption(durationOption("--min-age <time>", "keep files that are newer than this", "1h"))
  .action(async (options) => (await import("./commands/cleanup.ts")).gc(options));
program
  .command("up")
  .description("start Temporal and a worker, and keep them running; schedules need this")
  .option("--foreground", "stay in the foreground, as for systemd or a container, and stop them on SIGTERM")
  .action(async (options) => (await import("./commands/services.ts")).up(options));
program
  .command("down")
  .description("stop Temporal and the worker")
  .action(async (options) => (await import("./commands/services.ts")).down(options));
program
  .command("worker")
  .description("take work from a Temporal server, until stopped")
  .requiredOption(
    "--queue <names>",
    "a list of data, sampling and training; cpu, webgpu or cuda means the last two on that device",
    parse.repeated,
  )
  .option("--device <name>", "the device for sampling and training (default: engine.device)")
  .option("--address <host:port>", "the Temporal server (default: TEMPORAL_ADDRESS, else this folder's embedded one)")
  .option("--threads <n>", "threads for this worker's engine", parse.wholeNumber)
  .option("--log-format <format>", "text or json, on stderr")
  .option("--metrics <[ip:]port>", "serve Prometheus metrics at this address", parse.listenAddress)
  .action(async (options) => (await import("./commands/worker.ts")).worker(options));

const schedule = program.command("schedule").description("refresh, and optionally train, at set times");
const scheduleCommands = (): Promise<typeof import("./commands/schedule.ts")> => import("./commands/schedule.ts");

withInputFlags(schedule.command("create"))
  .description("add a schedule, and keep the embedded services running for it")
  .argument("[name]", "its runs are named after it", "nightly")
  .requiredOption("--cron <expression>", 'minute, hour, day, month and weekday, as in "0 4 * * *"; or "@every 6h"')
  .option("--tz, --timezone <zone>", "such as Europe/Paris (default: this machine's)")
  .option("--train", "train after each refresh that changed something")
  .addOption(durationOption("--catch-up <time>", "run a missed firing up to this long after it was due", "7d"))
  .addOption(durationOption("--deadline <time>", "fail a run that takes longer than this", "2d"))
  .addOption(
    durationOption(
      "--stale-after <time>",
      "post to the webhook after this long with no success (default: twice the longest gap between firings)",
    ),
  )
  .option("--replace", "replace the existing schedule of this name")
  .action(async (name, options) => (await scheduleCommands()).create(name, options));
schedule
  .command("list")
  .description("show each schedule's next run, skips and last success")
  .action(async (options) => (await scheduleCommands()).list(options));
for (const [action, description] of [
  ["pause", "stop a schedule firing; a run in progress continues"],
  ["resume", "let a schedule fire again, and restore it if Temporal has lost it"],
  ["trigger", "fire a schedule now, unless it has a run in progress"],
  ["delete", "remove a schedule; its runs and versions stay"],
] as const)
  schedule
    .command(`${action} <name>`)
    .description(description)
    .action(async (name, options) =>
      (await scheduleCommands())[action === "delete" ? "remove" : action](name, options),
    );
schedule
  .command("backfill <name>")
  .description("fire a schedule for each of its times in a past period, one after another")
  .requiredOption("--from <time>", "such as 2026-01-05", parse.instant)
  .option("--to <time>", "default: now", parse.instant)
  .action(async (name, options) => (await scheduleCommands()).backfill(name, options));

// Filling, querying and explaining the lake.
program
  .command("import")
  .description("add a corpus, questions, chat prompts, preferences or SFT examples to the lake")
  .addArgument(new Argument("<kind>").choices(["corpus", "qa", "chat", "preferences", "sft"]))
  .argument("<file>", "JSONL, JSON, CSV, TSV, Excel or Parquet; a corpus may be a folder of documents")
  .requiredOption("--name <name>", "the dataset's name")
  .option(
    "--map <ours=theirs>",
    "read one of hopsmith's columns from one of the file's; may be repeated",
    parse.repeated,
  )
  .action(async (kind, file, options) => (await import("./commands/import.ts")).importFile(kind, file, options));
program
  .command("search <query...>")
  .description("show what the agent's search finds; it needs no run")
  .option("--top <n>", "how many results (default: 10)", parse.wholeNumber)
  .option("--corpus <file>", "a file, a folder, an s3:// prefix, an import's name, or sample")
  .action(async (query, options) => (await import("./commands/search.ts")).search(query, options));
program
  .command("sql [query]")
  .description("query the lake; with no query, read statements from a prompt or a pipe")
  .addOption(new Option("--format <format>", "default: table, or the format of --out's extension").choices(SQL_FORMATS))
  .option("--out <file>", "write the rows to this file", parse.nonEmptyPath)
  .option("--schema", "describe every view and column")
  .option("--views", "print SQL that gives any DuckDB the same views")
  .action(async (query, options) => (await import("./commands/sql.ts")).sql(query, options));
program
  .command("datasets [name]")
  .description("list the datasets and what last changed in them, or the versions of one")
  .action(async (name, options) => (await import("./commands/versions.ts")).datasets(name, options));
program
  .command("diff")
  .description("show what changed between two versions of a dataset, or between two runs")
  .argument("[version]", "[TABLE/]NAME[@VERSION], or a run (default: all that the latest refresh published)")
  .argument("[later]", "the version or run to compare it with (default: compare [version] with the one before it)")
  .action(async (from, to, options) => (await import("./commands/versions.ts")).diff(from, to, options));
program
  .command("purge")
  .description("remove documents, and all that was derived from them, from every version and cache")
  .argument("<document...>", "a document's id, or a web result's URL")
  .option("--dataset <name>", "remove them only from this corpus")
  .option("--checkpoints", "also delete the checkpoints that were trained on them")
  .option("--dry-run", "show what would be removed, and remove nothing")
  .action(async (ids, options) => (await import("./commands/cleanup.ts")).purgeDocuments(ids, options));
program
  .command("lineage")
  .description("show what something was made from, and what was trained on it")
  .argument("<id>", "RUN, RUN:MODEL, RUN@STEP, a weights hash, or a document, question, rubric, SFT example or rollout")
  .option("--dataset <name>", "the dataset to look in, if several have the id")
  .action(async (id, options) => (await import("./commands/versions.ts")).lineage(id, options));
program
  .command("report")
  .description("write an HTML report of a run, or of several side by side")
  .argument("[run...]", "default: the latest run")
  .option("--out <file>", "default: report-RUN.html", parse.nonEmptyPath)
  .action(async (runs, options) => (await import("./commands/report.ts")).report(runs, options));
program
  .command("ui")
  .description("serve a web page to watch runs, read rollouts and review data, until stopped")
  .option("--host <address>", "any but a loopback address needs HOPSMITH_SERVE_TOKEN", "127.0.0.1")
  .option("--port <n>", "0 picks a free port", parse.portNumber, 8401)
  .action(async (options) => (await import("./commands/ui.ts")).ui(options));

const review = program.command("review").description("accept, edit or ban a question, rubric or demonstration");

function verdictCommand(verdict: "accept" | "edit" | "ban", description: string): Command {
  return review
    .command(`${verdict} <id>`)
    .description(description)
    .option("--note <text>", "why")
    .option("--dataset <name>", "the dataset to look in, if several have the id")
    .action(async (id, options) => (await import("./commands/review.ts")).review(verdict, id, options));
}

verdictCommand("accept", "mark a row as checked, with any edits that it has; this lifts a ban");
verdictCommand("edit", "change a row in every later version")
  .option("--question <text>", "a question's wording")
  .option("--answer <text>", "a question's answer; its aliases are cleared")
  .option("--alias <text>", "another accepted answer; repeat it to give them all", parse.repeated)
  .option("--criterion <text>", "a rubric's criterion; repeat it to give them all", parse.repeated)
  .option("--reference <text>", "a rubric's reference reply")
  .option("--reply <text>", "a demonstration's last reply");
verdictCommand("ban", "keep a row, and all that was made from it, out of later versions, runs and exports");
review
  .command("list")
  .description("list the verdicts in effect")
  .option("--all", "also list those that later ones have overridden")
  .action(async (options) => (await import("./commands/review.ts")).list(options));

// Using models, data and the reward elsewhere.
program
  .command("reward [file]")
  .description("score groups of rollouts, reading and writing one JSON line for each")
  .action(async (file, options) => (await import("./commands/reward.ts")).reward(options, file));
program
  .command("export")
  .description("write a model as a PEFT adapter or a Hugging Face model; or datasets for TRL, verl or OpenAI")
  .addArgument(new Argument("<kind>").choices(["adapter", "model", "trl", "verl", "openai"]))
  .argument("[run]", `${LATEST_TRAINED}; for datasets, their latest versions`)
  .requiredOption("--out <folder>", "a new or empty folder", parse.nonEmptyPath)
  .addOption(modelOption())
  .action(async (kind, run, options) => {
    const { exportRun, exportData } = await import("./commands/export.ts");
    if (kind === "adapter" || kind === "model") await exportRun(kind, run, options);
    else await exportData(kind, run, options);
  });
program
  .command("ask <question>")
  .description("show the trained agent's searches and answer")
  .option("--run <run>", LATEST_TRAINED)
  .addOption(modelOption())
  .action(async (question, options) => (await import("./commands/agent.ts")).ask(question, options));

/** Adds the flags that choose what a server offers. */
function withOfferFlags(command: Command): Command {
  return command
    .option("--run <run>", LATEST_TRAINED)
    .addOption(modelOption())
    .option("--search-only", "offer the project's search and no agent; the default until a run has trained")
    .option("--corpus <file>", "offer only the search of this file, folder, s3:// prefix or import");
}

withOfferFlags(program.command("serve"))
  .description("serve the trained agent by OpenAI's API, and the search by Search-R1's, until stopped")
  .option("--host <address>", "any but a loopback address needs HOPSMITH_SERVE_TOKEN", "127.0.0.1")
  .option("--port <n>", "0 picks a free port", parse.portNumber, 8400)
  .action(async (options) => (await import("./commands/serve.ts")).serve(options));
withOfferFlags(program.command("mcp"))
  .description("offer the search and the trained agent as MCP tools, on stdin and stdout")
  .option("--project <folder>", "the project's folder, for a client that starts it elsewhere", parse.nonEmptyPath)
  .action(async (options) => (await import("./commands/serve.ts")).mcp(options));
