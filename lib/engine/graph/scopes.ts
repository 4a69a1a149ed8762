// Decides which loop's body each node belongs in. Loops may nest.
import type { Node, Subgraph, Value } from "./ops.ts";

export function bodiesOf({ node }: Value): Subgraph[] {
  const attributes = node.kind === "operator" ? Object.values(node.attributes) : [];
  return attributes.filter((attribute) => typeof attribute === "object" && "outputs" in attribute);
}

export const inputsOf = ({ node }: Value): readonly Value[] => (node.kind === "operator" ? node.inputs : []);

export const isJustInTime = ({ node }: Value): boolean => node.kind === "operator" && node.justInTime === true;

/**
 * Maps each node that depends on a loop's state to the innermost such loop. Any other node runs once, outside all loops.
 * `values` lists dependencies first.
 */
export function scopesOf(values: readonly Value[]): Map<Node, Subgraph> {
  // An inner loop is a dependency of the loop around it, and so comes first.
  const bodies = [...new Set(values.flatMap(bodiesOf))];
  const loopsOf = new Map<Node, Subgraph[]>();
  for (const body of bodies) for (const { node } of body.inputs) loopsOf.set(node, [body]);
  for (const value of values) {
    const own = bodiesOf(value);
    const read = [...inputsOf(value), ...own.flatMap(({ outputs }) => outputs)];
    const loops = read.flatMap(({ node }) => loopsOf.get(node) ?? []).filter((body) => !own.includes(body));
    if (loops.length > 0)
      loopsOf.set(
        value.node,
        [...new Set(loops)].sort((a, b) => bodies.indexOf(a) - bodies.indexOf(b)),
      );
  }
  const scopes = new Map([...loopsOf].map(([node, [innermost]]) => [node, innermost]));
  for (const value of values.toReversed()) {
    const scope = scopes.get(value.node);
    if (scope) for (const { node } of inputsOf(value).filter(isJustInTime)) scopes.set(node, scope);
  }
  return scopes;
}
