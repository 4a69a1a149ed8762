// The sampler's choice of experts, in the form in which it travels to the trainer for routing replay.

/** One token's experts in every layer that has them, as the base64 of 16-bit numbers. */
export type TokenExperts = string;

export const encodeExperts = (experts: ArrayLike<number>): TokenExperts =>
  Buffer.from(Uint16Array.from(experts).buffer).toString("base64");

export const decodeExperts = (experts: TokenExperts): Uint16Array =>
  new Uint16Array(Uint8Array.from(Buffer.from(experts, "base64")).buffer);

interface Turn {
  context: number[];
  tokens: number[];
  experts?: TokenExperts[];
}

/** Drops from each turn the leading experts that the turn before it has too, since each context repeats the last. */
export function withoutRepeatedExperts<T extends Turn>(turns: readonly T[]): T[] {
  return turns.map((turn, index) => {
    const { experts } = turn;
    if (!experts) return turn;
    const firstNew = experts.findIndex((each, position) => each !== turns[index - 1]?.experts?.[position]);
    return { ...turn, experts: firstNew < 0 ? [] : experts.slice(firstNew) };
  });
}

/** Returns, for each turn, the experts of all its input tokens, which are all but its last. A turn may have none. */
export function expertsOfTurns(turns: readonly Turn[]): TokenExperts[][] {
  let whole: TokenExperts[] = [];
  return turns.map(({ context, tokens, experts }) => {
    whole = experts ? [...whole.slice(0, context.length + tokens.length - 1 - experts.length), ...experts] : [];
    return whole;
  });
}
