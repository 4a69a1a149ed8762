/** An error that the user can fix. Its one-line message gives the cause and the fix, and the command exits with 2. */
export class InputError extends Error {
  override readonly name = "InputError";
}

/** A training run has reached a spending cap. It pauses until it is resumed with a higher cap or in a new month. */
export class CapReached extends InputError {}

/** The data or work comes from a later release. A worker that meets it leaves the work to other workers. */
export class NewerFormat extends InputError {}

/** A training server gave no answer for as long as it was waited for. */
export class ServerUnreachable extends InputError {}

/** The disk is full. The run fails without a retry, and can be resumed once there is room. */
export class DiskFull extends Error {}

/** The run was paused, cancelled or interrupted, and its status already says so. */
export class Stopped extends Error {}

/** A later refresh has published first, so this one has nothing left to do. */
export class Superseded extends Error {}

/** GRPO's base reward has collapsed. The run stops, and keeps its best checkpoint. */
export class Collapse extends Error {
  override readonly name = "Collapse";
}

/**
 * A service gave nothing usable for one item, which becomes a reject while the run goes on. A refresh that
 * reaches its spending cap uses `cap_reached`, and publishes what it has.
 */
export class NoUsableReplyError extends Error {
  override readonly name = "NoUsableReplyError";

  constructor(
    readonly reason: "invalid_reply" | "cut_off" | "prompt_too_long" | "unavailable" | "cap_reached",
    message: string,
    /** The last reply, unparsed. */
    readonly raw: string | null = null,
  ) {
    super(message);
  }
}
