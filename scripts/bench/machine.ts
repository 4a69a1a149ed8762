import { existsSync, readFileSync } from "node:fs";
import { availableParallelism, cpus, totalmem } from "node:os";

export interface Machine {
  cpu: string;
  /** A virtual machine's CPU may be called just "AMD EPYC". These numbers tell its generation, on x86 Linux. */
  cpuFamily: number | null;
  cpuModel: number | null;
  /** That this process may use. */
  cores: number;
  memoryGb: number;
  node: string;
}

export function thisMachine(): Machine {
  const info = existsSync("/proc/cpuinfo") ? readFileSync("/proc/cpuinfo", "utf8") : "";
  function numberOf(field: string): number | null {
    const found = info.match(new RegExp(`^${field}\\s*: (\\d+)$`, "m"));
    return found && Number(found[1]);
  }
  return {
    cpu: cpus()[0]?.model,
    cpuFamily: numberOf("cpu family"),
    cpuModel: numberOf("model"),
    cores: availableParallelism(),
    memoryGb: Math.round(totalmem() / 1e9),
    node: process.version,
  };
}
