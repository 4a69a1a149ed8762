// The recurrent layers' states. One state is as large as the keys and values of about a thousand tokens, so states are
// kept only where a sequence is likely to go on: at forks, at the end of a context, and at the end of a reply. Any other
// is recomputed from the nearest one before it.
import { type DeviceVectors, type Feeds, freeVectors, type Vector } from "../graph/program.ts";
import { SPARE_STATES } from "../memory.ts";
import type { TokenNode } from "../token-tree.ts";

export class StateCache {
  /** The state after each token, oldest first. */
  private readonly states = new Map<TokenNode, Float32Array[]>();
  /** The last run's states stay as the graph gave them, perhaps on the device, since the next run often continues it. */
  private latest?: { nodes: readonly TokenNode[]; tensors: Vector[] };
  private contextEnds = new Set<TokenNode>();

  /** `sizes` has the length of each tensor of a state. */
  constructor(
    private readonly sizes: readonly number[],
    private readonly vectors: DeviceVectors,
  ) {}

  /** The root's state is all zeros. */
  readonly has = (node: TokenNode): boolean =>
    !node.parent || this.states.has(node) || (this.latest?.nodes.includes(node) ?? false);

  readonly keeps = (node: TokenNode): boolean => node.children.size > 1 || this.contextEnds.has(node);

  private async settle(): Promise<void> {
    if (!this.latest) return;
    const { nodes, tensors } = this.latest;
    const copies: Float32Array[] = [];
    for (const tensor of tensors) copies.push(await this.vectors.toHost(tensor));
    for (const [row, node] of nodes.entries()) {
      const state = this.sizes.map((size, index) => copies[index].slice(row * size, (row + 1) * size));
      this.states.set(node, state);
    }
    this.release();
  }

  /** Prepares to continue from these nodes, and forgets all but the newest of the states that they do not need. */
  async expect(contextEnds: readonly TokenNode[]): Promise<void> {
    await this.settle();
    this.contextEnds = new Set(contextEnds);
    const needed = new Set(contextEnds.map((end) => end.path().findLast(this.has)));
    const spare = [...this.states.keys()].filter((node) => !needed.has(node));
    for (const node of spare.slice(0, -SPARE_STATES)) this.states.delete(node);
  }

  /** The graph's inputs for segments that follow these nodes. */
  async feeds(nodes: readonly TokenNode[]): Promise<Feeds> {
    const { latest } = this;
    const continues =
      latest?.nodes.length === nodes.length &&
      nodes.every((node, row) => node === latest.nodes[row] && !this.keeps(node));
    const tensors = continues ? latest.tensors : await this.gathered(nodes);
    return Object.fromEntries(tensors.map((tensor, index) => [`state${index}`, tensor]));
  }

  private async gathered(nodes: readonly TokenNode[]): Promise<Float32Array[]> {
    await this.settle();
    const tensors = this.sizes.map((size) => new Float32Array(nodes.length * size));
    for (const [row, node] of nodes.entries()) {
      if (!node.parent) continue;
      for (const [index, part] of (this.states.get(node) as Float32Array[]).entries())
        tensors[index].set(part, row * part.length);
    }
    for (const node of nodes) if (!this.keeps(node)) this.states.delete(node);
    return tensors;
  }

  /** Takes a run's outputs, which are the states after these nodes. */
  add(tensors: Vector[], nodes: readonly TokenNode[]): void {
    this.release();
    this.latest = { nodes, tensors };
  }

  /** Frees what may be on the device. */
  release(): void {
    freeVectors(...(this.latest?.tensors ?? []));
    this.latest = undefined;
  }
}
