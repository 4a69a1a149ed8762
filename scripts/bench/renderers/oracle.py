"""Writes transformers' token ids for each assistant's turn of a conversation: its prompt, and the turn itself."""

import json
import sys
from functools import cache
from pathlib import Path

from transformers import AutoTokenizer

load = cache(AutoTokenizer.from_pretrained)


def turns_of(tokenizer, template, messages, closing, **variables):
    def text_of(end, opens_turn):
        return tokenizer.apply_chat_template(
            messages[:end], chat_template=template, add_generation_prompt=opens_turn, tokenize=False, **variables
        )

    for index, message in enumerate(messages):
        if message["role"] != "assistant":
            continue
        prompt, finished = text_of(index, True), text_of(index + 1, False)
        assert finished.startswith(prompt), f"The template does not continue its own prompt:\n{prompt}\n{finished}"
        turn = finished[len(prompt) :].split(closing)[0] + closing
        yield {name: tokenizer.encode(text, add_special_tokens=False) for name, text in [("prompt", prompt), ("turn", turn)]}


def answer(case):
    tokenizer = load(case["folder"])
    return {
        name: list(turns_of(tokenizer, one["template"], case["messages"], case["closing"], **one["variables"]))
        for name, one in case["templates"].items()
    }


request, output = map(Path, sys.argv[1:])
output.write_text(json.dumps([answer(case) for case in json.loads(request.read_text("utf-8"))]))
