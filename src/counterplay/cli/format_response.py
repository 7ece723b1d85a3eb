"""Formatting of best responses, as text and as JSON objects. What the log supports comes first."""

from typing import Any

from counterplay.analysis.trait_text import format_payoff, format_payoff_interval
from counterplay.responses.best_response import Response


def format_response(response: Response, probe_command: str | None) -> list[str]:
    """Return the best supported response, then `response` and its test if it is unsupported."""
    if response.is_supported:
        lines = [f"Best response: {response}", *_format_evidence(response)]
        if response.discount < 1:
            lines.append(f"  Value {response.value:.6g} at discount {response.discount:g}.")
        if not response.exact:
            lines.append("  The state is hidden, so a slightly better response may exist.")
        return lines
    supported = response.best_supported
    if supported:
        lines = [f"Best supported response: {supported}", *_format_evidence(supported)]
    else:
        lines = ["The log supports no response."]
    return [
        *lines,
        f"Untested: {response.description}",
        f"  The model promises {format_payoff(response.mean_payoff)} a round, but "
        f"{response.reason}.",
        f"  It may earn {format_payoff_interval(response.interval)}. "
        "To find out, play it against the live player:",
        f"    {probe_command}",
    ]


def serialize_response(response: Response, probe_command: str | None) -> dict[str, Any]:
    """Return the `--json` object of `response`."""
    supported = response.best_supported
    return _serialize_strategy(response) | {
        "is_supported": response.is_supported,
        "reason": response.reason,
        "probe_command": probe_command,
        "best_supported": _serialize_strategy(supported) if supported else None,
    }


def _format_evidence(response: Response) -> list[str]:
    low, high = response.interval
    if low == high:  # The model was not fitted, or all payoffs are equal.
        return []
    return [f"  The log supports it: expect {format_payoff_interval(response.interval)}."]


def _serialize_strategy(response: Response) -> dict[str, Any]:
    return {
        "value": response.value,
        "mean_payoff": response.mean_payoff,
        "interval": response.interval,
        "description": response.description,
        "seat": response.seat,
        "discount": response.discount,
        "exact": response.exact,
        "relies_on_unknown": response.relies_on_unknown,
        "n_states": response.strategy.n_states,
    }
