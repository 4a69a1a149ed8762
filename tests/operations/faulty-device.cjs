// Loaded into a test's own worker and its engine. While the file `broken` exists, every job kills the engine.
const { existsSync } = require("node:fs");

const emit = process.emit;
process.emit = function (name, message, ...rest) {
  if (name === "message" && message?.method && existsSync("broken")) process.exit(70);
  return emit.call(this, name, message, ...rest);
};
