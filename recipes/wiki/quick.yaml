# SFT of the default policy on an encyclopaedic corpus, within an hour on two cores. README.md has the commands.
preset: small
agent:
  # A comparison across two links states four facts before it concludes.
  maxTurnTokens: 256
questions:
  limit: 5000
# An hour's demonstrations go to reading. With more that abstain, the policy gives up on any wording that it has not seen.
# Rows with no result in them are short, so there can be many.
mix:
  weights: { first_call: 1, one_search: 0.01, conversation: 0.01, abstain: 0.1, language: 0.01, no_tools: 0.25 }
  kinds: { bridge: 6, lookup: 1.5, comparison: 2.5, chain: 0.3 }
sft:
  styleShare: 0.02
  examples: 1440
  batch: 6
  learningRate: 0.001
  warmupSteps: 10
  finalRateShare: 0.05
  checkpointSteps: 25
grpo:
  enabled: false
eval:
  models: [base+rag, sft]
  questions: 200
  batch: 64
  guardrailCases: 100
  temperature: 0
engine:
  samplingBatch: 32
