import type { TokenExperts } from "./routing.ts";

/** A node of a prefix tree of tokens. Sequences with a common prefix share its nodes, and so its computation. */
export class TokenNode {
  readonly children = new Map<number | string, TokenNode>();
  readonly position: number;

  /** With no arguments, this makes the root, which comes before the first token. */
  constructor(
    readonly token = -1,
    readonly parent?: TokenNode,
    /** The experts to replay. The same token with other experts is another node. */
    readonly experts?: TokenExperts,
  ) {
    this.position = parent ? parent.position + 1 : -1;
  }

  child(token: number, experts?: TokenExperts): TokenNode {
    const key = experts === undefined ? token : `${token} ${experts}`;
    const child = this.children.get(key) ?? new TokenNode(token, this, experts);
    this.children.set(key, child);
    return child;
  }

  /** Returns the node that these tokens lead to, and adds any nodes that are missing. */
  extend(tokens: readonly number[], experts: readonly TokenExperts[] = []): TokenNode {
    return tokens.reduce<TokenNode>((node, token, index) => node.child(token, experts[index]), this);
  }

  /** The nodes from the first token to this one. */
  path(): TokenNode[] {
    const nodes: TokenNode[] = [];
    for (let node: TokenNode = this; node.parent; node = node.parent) nodes.push(node);
    return nodes.reverse();
  }

  /** All nodes below this one, depth first. */
  descendants(): TokenNode[] {
    const nodes: TokenNode[] = [];
    const stack = [...this.children.values()].reverse();
    for (let node = stack.pop(); node; node = stack.pop()) {
      nodes.push(node);
      stack.push(...[...node.children.values()].reverse());
    }
    return nodes;
  }
}
