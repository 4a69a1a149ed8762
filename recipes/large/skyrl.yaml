# Qwen3.5-9B on one machine with eight GPUs, through SkyRL. It has not been run. README.md has its tokens and cost.
policy: Qwen/Qwen3.5-9B
backend:
  kind: tinker
  url: http://127.0.0.1:8000
# Nobody bills these. They are GPU time, at the rates that README.md assumes, so that --dry-run gives a cost.
prices:
  tinker/Qwen/Qwen3.5-9B: { input: 0.125, output: 0.35, train: 0.375 }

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
  steps: 200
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
