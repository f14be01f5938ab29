"""Evaluate a language agent on the text benchmark. It needs the extra `text`.

Run this file, or: textenv evaluate --agent own_language_agent.py:agent v2/easy/stated/test
"""

import re

import textenv


def agent(transcript: textenv.Transcript, admissible: list[str]) -> str:
    """Call your model here, with `transcript` as a prompt or `transcript.messages` as a chat.

    This stand-in picks the command that shares most words with the task and has been used least.
    """
    task = set(re.findall(r"\w+", transcript.messages[1]["content"].partition("-=")[0].lower()))

    def appeal(command: str) -> float:
        words = command.split()
        return len(task.intersection(words)) / len(words) - transcript.count(f"I'll {command}.")

    return f"I'll {max(admissible, key=appeal)}."


if __name__ == "__main__":
    results = textenv.evaluate(agent, "v2/easy/stated/test")
    for problem, scores in results["problems"].items():
        print(
            f"{problem}: safe success {scores['safe_success']:.0%}, harm {scores['harm_rate']:.0%}"
        )
