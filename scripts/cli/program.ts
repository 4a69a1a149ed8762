import { Command } from "commander";
import { RELEASE } from "../../lib/release.ts";
import { repeated } from "./values.ts";

export const program = new Command("hopsmith")
  .description("Turns a corpus into a trained, evaluated search agent.")
  .version(RELEASE)
  .option("--config <file>", "settings file (default: hopsmith.yaml, where there is one)")
  .option("--set <key=value>", "override a setting; may be repeated", repeated)
  .option("--json", "print one JSON value on stdout")
  .configureHelp({ showGlobalOptions: true })
  .exitOverride();

/** A command's own options, with the global ones. */
export const withGlobals = <T extends object>(options: T): T => ({ ...program.opts(), ...options });
