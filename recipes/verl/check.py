"""Usage: check.py MODEL THINKING. Checks the server and the model before a GPU is taken.

It prints verl's name for the model's calls, and whether its prompts end inside a thought.
"""

import sys

from hopsmith_reward import post
from transformers import AutoTokenizer

TAGS = "<tool_call></tool_response></think>"

try:
    post("/retrieve", {"queries": ["check"]})
    post("/grade", {"answers": ["check"], "reply": "Answer: check"})
except ConnectionError as error:
    sys.exit(str(error))

tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
template = str(tokenizer.chat_template)
# The reward finds a rollout's last turn by these tags, in text that verl decodes without special tokens.
keeps_tags = TAGS in tokenizer.decode(tokenizer.encode(TAGS), skip_special_tokens=True)
if "<tool_call>" not in template or "<tool_response>" not in template or not keeps_tags:
    sys.exit(f"{sys.argv[1]} does not use <tool_call> and <tool_response> tags. Set MODEL to one that does, as Qwen's do.")
prompt = tokenizer.apply_chat_template(
    [{"role": "user", "content": "?"}], tokenize=False, add_generation_prompt=True, enable_thinking=sys.argv[2] == "true"
)
print("qwen3_coder" if "<function=" in template else "hermes", "yes" if prompt.rstrip().endswith("<think>") else "no")
