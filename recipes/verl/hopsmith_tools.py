"""The agent's tools for verl's tool loop. They answer in the words of hopsmith's own harness, from `hopsmith serve`."""

import asyncio
import logging
import re
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from hopsmith_reward import post
from verl.tools.base_tool import BaseTool
from verl.tools.schemas import ToolResponse

PASSAGES_OPENED = 3
# verl tokenizes a result whole, so a document could otherwise end a turn and write the next.
MARKER_START = re.compile(r"<(?=\||/?(?:tool_call|tool_response|think)>)")


class BadCall(Exception):
    """The policy's own fault, which it is told."""


@dataclass
class Rollout:
    calls: int = 0
    # The id of each passage that was shown. [web:N] is the Nth.
    shown: list = field(default_factory=list)
    # The calls of one turn run at once, and must be numbered in their order.
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


ROLLOUTS = WeakKeyDictionary()


def format_result(number, passage):
    title, section, text = passage["title"], passage["section"], passage["text"].rstrip()
    heading = f"{title} > {section}" if section and section != title else title
    # Code and tables must start on a line of their own.
    gap = "\n" if "\n" in text else " "
    return MARKER_START.sub("<\u200b", f"[web:{number}] {heading}:{gap}{text}")


class PassageTool(BaseTool):
    """A tool that finds passages, within the budget that all tools share."""

    nothing_found = ""

    def find(self, parameters, shown):
        raise NotImplementedError

    async def answer(self, parameters, rollout):
        rollout.calls += 1
        try:
            if rollout.calls > self.config["budget"]:
                raise BadCall("no searches are left")
            passages = await asyncio.to_thread(self.find, parameters, rollout.shown)
        except BadCall as error:
            return f"Error: {error}."
        except ConnectionError as error:
            logging.warning("A search failed: %s", error)
            return "Error: the search failed."
        results = [format_result(number, passage) for number, passage in enumerate(passages, len(rollout.shown) + 1)]
        rollout.shown.extend(passage["id"] for passage in passages)
        return "\n\n".join(results) or self.nothing_found

    async def execute(self, instance_id, parameters, agent_data=None, **_):
        rollout = Rollout() if agent_data is None else ROLLOUTS.setdefault(agent_data, Rollout())
        async with rollout.lock:
            text = await self.answer(parameters if isinstance(parameters, dict) else {}, rollout)
        return ToolResponse(text=text), 0.0, {}


class SearchWeb(PassageTool):
    nothing_found = "No results."

    def find(self, parameters, shown):
        query, limit = parameters.get("query"), self.config["max_query_characters"]
        if not isinstance(query, str) or not query.strip():
            raise BadCall('"query" must be text')
        if len(query.strip()) > limit:
            raise BadCall(f"the query is over {limit} characters")
        return post("/retrieve", {"queries": [query.strip()], "topk": self.config["results"]})["result"][0]


class OpenPage(PassageTool):
    nothing_found = "Nothing more of that page is left to show."

    def find(self, parameters, shown):
        cited = re.fullmatch(r"\s*\[?(?:web:)?(\d{1,9})\]?\s*", str(parameters.get("result")))
        if not cited:
            raise BadCall('"result" must be the number of a result')
        number, wanted = int(cited[1]), min(self.config["results"], PASSAGES_OPENED)
        if not 1 <= number <= len(shown):
            raise BadCall(f"there is no result {number}")
        following = post("/read-on", {"id": shown[number - 1], "limit": len(shown) + wanted})["result"]
        return [passage for passage in following if passage["id"] not in shown][:wanted]
