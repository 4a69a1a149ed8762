# SFT and then GRPO on an encyclopaedic corpus, within six hours on two cores. README.md has the commands.
preset: small
questions:
  limit: null
rubrics:
  calibrate: 48
preference:
  pairs: []
mix:
  weights: { first_call: 1, one_search: 0.02, conversation: 0.02, abstain: 0.2, language: 0.02, no_tools: 0.25 }
  kinds: { bridge: 6, lookup: 1.5, comparison: 2.5, chain: 0.5 }
sft:
  styleShare: 0.03
  examples: 8400
  batch: 6
  learningRate: 0.001
  warmupSteps: 20
  finalRateShare: 0.05
  checkpointSteps: 25
grpo:
  steps: 120
  prompts: 8
  groupSize: 6
  groupsPerActivity: 8
  references: 4
  learningRate: 0.0001
  warmupSteps: 5
  finalRateShare: 0.25
eval:
  models: [base+rag, sft, grpo]
  questions: 400
  batch: 64
  guardrailCases: 100
  temperature: 0
engine:
  samplingBatch: 32
