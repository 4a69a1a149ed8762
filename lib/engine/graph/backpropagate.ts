import { derivatives } from "./derivatives.ts";
import { add, type Origin, type Primitive } from "./primitives.ts";
import type { Value } from "./value.ts";
import { postOrder } from "./walk.ts";

/** A value, and the gradient of the loss with respect to it. */
export type Seed = readonly [value: Value, gradient: Value];

function applyRule<P extends Primitive>(origin: Origin<P>, gradient: Value, result: Value): Value[] {
  return derivatives[origin.primitive](gradient, origin.operands, origin.options, result);
}

/**
 * Reverse-mode differentiation: the gradient with respect to each of `parameters`. Where `lean`, rules read a second
 * copy of what is cheap to compute, so that the first need not outlive the forward pass.
 */
export function backpropagate(seeds: readonly Seed[], parameters: readonly Value[], { lean = false } = {}): Value[] {
  const copies = new Map<Value, Value>();
  function read(value: Value): Value {
    if (lean && value.again && !copies.has(value)) copies.set(value, value.again());
    return copies.get(value) ?? value;
  }
  const wanted = new Set(parameters);
  const operandsOf = (value: Value): readonly Value[] => (wanted.has(value) ? [] : (value.origin?.operands ?? []));
  const gradients = new Map<Value, Value>();
  function accumulate([value, gradient]: Seed): void {
    const earlier = gradients.get(value);
    gradients.set(value, earlier ? add(earlier, gradient) : gradient);
  }
  seeds.forEach(accumulate);
  const roots = seeds.map(([value]) => value);
  for (const value of postOrder(roots, operandsOf).reverse()) {
    const gradient = gradients.get(value);
    if (!gradient || !value.origin || wanted.has(value)) continue;
    const operandGradients = applyRule(
      { ...(read(value).origin as Origin), operands: value.origin.operands.map(read) },
      gradient,
      read(value),
    );
    for (const [index, operand] of value.origin.operands.entries()) accumulate([operand, operandGradients[index]]);
  }
  return parameters.map((parameter) => {
    const gradient = gradients.get(parameter);
    if (!gradient) throw new Error("The loss does not reach a parameter through differentiable operations.");
    return gradient;
  });
}
