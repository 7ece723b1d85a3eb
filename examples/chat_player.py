"""A chat model as a player.

`serve` takes any function from a list of chat messages to the model's reply. A bot is then:

    from chat_player import serve

    serve(lambda messages: ...)  # call your model here, and return its text

    counterplay play bot.py tit-for-tat --game pd --rounds 20 --timeout 120 --log moves.csv
"""

import json
import sys

MAX_ATTEMPTS = 3


def format_rules(request):
    """Return the system prompt for the match that the first `request` describes."""
    lines = ["You are playing a repeated game. In each round, both players choose at once."]
    for row, own in enumerate(request["actions"]):
        for column, other in enumerate(request["other_actions"]):
            payoff = request["payoffs"][row][column]
            other_payoff = request["other_payoffs"][row][column]
            lines.append(
                f"If you play {own} and they play {other}, "
                f"you get {payoff:g}, they {other_payoff:g}."
            )
    return "\n".join(lines)


def request_action(chat, messages, prompt, actions):
    """Ask until the reply is exactly one of `actions`. A longer reply is never interpreted."""
    labels = {action.casefold(): action for action in actions}
    for _ in range(MAX_ATTEMPTS):
        question = f"{prompt} Answer with exactly one of: {', '.join(actions)}."
        messages.append({"role": "user", "content": question})
        reply = chat(messages)
        messages.append({"role": "assistant", "content": reply})
        action = labels.get(reply.strip(" \n.*`\"'").casefold())
        if action:
            return action
        prompt = "That is not a move."
    return json.dumps(reply)  # One line, which counterplay reports as an invalid move.


def serve(chat):
    """Play one match on standard input and output. `chat` maps a list of messages to a reply."""
    messages = []
    for request in map(json.loads, sys.stdin):
        prompt = f"Round {request['round']}."
        if request["round"] == 1:
            actions = request["actions"]
            messages.append({"role": "system", "content": format_rules(request)})
        else:
            prompt = f"You played {request['own']} and they played {request['other']}. {prompt}"
        print(request_action(chat, messages, prompt, actions), flush=True)
