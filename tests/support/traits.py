"""Traits estimated without a fit, for tests of those that do not depend on the model."""

from dataclasses import replace

import counterplay as cp

# A named model's states would become part of the change-point tests' contexts.
UNNAMED_MODEL = replace(cp.strategy("random"), name=None)


def estimate_traits(log):
    return cp.traits(log, UNNAMED_MODEL)


def estimate_answers(log):
    return {name: trait.answer for name, trait in estimate_traits(log).items()}
