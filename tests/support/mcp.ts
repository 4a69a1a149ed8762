import { tmpdir } from "node:os";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { onTestFinished } from "vitest";
import { BIN } from "./project.ts";

/** The official client of `hopsmith mcp`, started outside the project as desktop clients start it. */
export async function mcpClient(folder: string): Promise<Client> {
  const client = new Client({ name: "test", version: "1" });
  const args = [BIN, "mcp", "--project", folder];
  const env = process.env as Record<string, string>;
  await client.connect(
    new StdioClientTransport({ command: process.execPath, args, env, cwd: tmpdir(), stderr: "ignore" }),
  );
  onTestFinished(() => client.close());
  return client;
}
