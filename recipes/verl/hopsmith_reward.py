"""verl's reward function: 1 for a right answer, and otherwise 0. `hopsmith serve` grades, as it does in its own GRPO."""

import json
import os
import re
import sys
import time
import urllib.error
import urllib.request

TOOL_RESPONSE = re.compile(r"<tool_response>\n?(.*?)\n?</tool_response>", re.DOTALL)
# These pauses outlast the server's start or restart.
RETRY_SECONDS = (1, 2, 4, 8, 15, 30, 30)
# The server is on this machine or in the cluster, where a proxy for the internet would not reach it.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def post(route, body):
    """Calls `hopsmith serve`. A failure is raised, because a guessed reward would be trained on."""
    url = os.environ.get("HOPSMITH_URL", "http://127.0.0.1:8400").rstrip("/") + route
    headers = {"Content-Type": "application/json"}
    if token := os.environ.get("HOPSMITH_SERVE_TOKEN", "").strip():
        headers["Authorization"] = f"Bearer {token}"
    request = urllib.request.Request(url, json.dumps(body, ensure_ascii=False).encode(errors="replace"), headers)
    for pause in (*RETRY_SECONDS, None):
        try:
            with OPENER.open(request, timeout=300) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            problem = f"{url} answered {error.code}: {error.read().decode(errors='replace')}"
            if error.code <= 500:
                break
        except OSError as error:
            problem = f"{url} did not answer ({error}). Start `hopsmith serve`, or set HOPSMITH_URL."
        if pause is not None:
            print(f"{problem} Trying again in {pause} s.", file=sys.stderr)
            time.sleep(pause)
    raise ConnectionError(problem)


def final_reply(rollout):
    """verl joins all turns and results. An `Answer:` in a result, or in a note before a call, must earn nothing."""
    turn = rollout.rpartition("</tool_response>")[2]
    # A first turn does not show the <think> that its prompt ended with, so train.sh says if there is one.
    if os.environ.get("HOPSMITH_PROMPT_OPENS_THOUGHT") == "yes" and "</think>" not in turn:
        return ""
    if "<tool_call>" in turn.rpartition("</think>")[2]:
        return ""
    return re.sub(r"^\s*assistant\n", "", turn)


def compute_score(data_source, solution_str, ground_truth, extra_info=None, **_):
    results = TOOL_RESPONSE.findall(solution_str)
    request = {
        "question": (extra_info or {}).get("question", ""),
        "answers": list(ground_truth["target"]),
        "items": list(ground_truth.get("items", [])),
        "reply": final_reply(solution_str),
        "results": results,
    }
    score = float(post("/grade", request)["grade"] == "correct")
    return {"score": score, "acc": score, "tool_calls": len(results)}
