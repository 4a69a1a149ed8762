# The article's largest model on the hosted Tinker service. It has not been run. README.md has its tokens and cost.
policy: Qwen/Qwen3.5-397B-A17B
backend:
  kind: tinker
  url: https://tinker.thinkingmachines.dev/services/tinker-prod
  apiKeyEnv: TINKER_API_KEY
# Dollars for a million tokens, from copies of the August 2026 price list. The cap counts with them, so check them.
prices:
  tinker/Qwen/Qwen3.5-397B-A17B: { input: 3, output: 7.5, train: 6.6 }
spend:
  run: 4000

# The agent, the 90/10 mix, the reward and the token-level ratio are the defaults, which are the article's.
# The article gives no sizes or learning rates, so these are untuned starting points.
questions:
  limit: null
rubrics:
  calibrate: 1000
lora:
  rank: 32
preference:
  examples: 2000
  heldOut: 200
  maxTokens: 2048
  batch: 16
  learningRate: 0.0001
  warmupSteps: 10
  checkpointSteps: 25
sft:
  examples: 4000
  batch: 32
  learningRate: 0.0002
  warmupSteps: 10
  checkpointSteps: 25
grpo:
  steps: 50
  prompts: 32
  groupSize: 8
  references: 4
  learningRate: 0.00002
  validation: { everySteps: 10, questions: 200 }
eval:
  questions: 200
  budgets: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
  guardrails: [abstention, language, tool_calls]
  guardrailCases: 100
