# The preset of a policy that trains on a CPU, where every token of a prompt or a result costs time.
agent:
  format: compact
  results: 1
  snippetWords: 100
  maxTurnTokens: 200
  maxTokens: 1536
mix:
  weights: { first_call: 0.3, one_search: 0.05, conversation: 0.05, abstain: 0.2, language: 0.04, no_tools: 0.15 }
sft:
  examples: 128
  styleShare: 0.05
