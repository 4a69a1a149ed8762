# SFT and then GRPO on an encyclopaedic corpus, within six hours on two cores. README.md has the commands.
preset: small
# In about the same time, the larger model scores a little higher than the default one does with twice the rows.
policy: HuggingFaceTB/SmolLM2-360M-Instruct
agent:
  # A comparison across two links states four facts before it concludes.
  maxTurnTokens: 256
  # A birthplace or a spouse often comes after an article's first 100 words.
  snippetWords: 150
questions:
  limit: 10000
rubrics:
  calibrate: 48
preference:
  pairs: []
mix:
  weights: { first_call: 1, one_search: 0.02, conversation: 0.02, abstain: 0.25, language: 0.02, no_tools: 0.25 }
  kinds: { bridge: 6, lookup: 1.5, comparison: 3.5, chain: 0.5 }
sft:
  styleShare: 0.03
  examples: 2880
  batch: 6
  learningRate: 0.001
  warmupSteps: 15
  finalRateShare: 0.05
  checkpointSteps: 25
grpo:
  steps: 16
  prompts: 8
  groupSize: 4
  groupsPerActivity: 8
  references: 2
  # Every other question rewards a guess, so a tenth of the prompts is too few to keep the policy abstaining.
  rubricShare: 0.2
  # Cooler than the default, so that fewer rollouts fail by a slip in copying that greedy decoding would not make.
  temperature: 0.7
  learningRate: 0.0001
  warmupSteps: 2
  finalRateShare: 0.25
eval:
  models: [base+rag, sft, grpo]
  questions: 400
  batch: 64
  guardrailCases: 64
  temperature: 0
engine:
  samplingBatch: 32
