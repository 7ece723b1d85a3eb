"""Play against a machine, as a partially observable Markov decision process (POMDP).

The hidden state is the opponent's. The responder chooses an intended action, and observes the joint
action that is played after noise. Joint actions are indexed from the opponent's view: its action
first, then the responder's. In array shapes, `n_opponent_actions` counts the opponent's actions and
`n_actions` the responder's.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from counterplay.core.games import BaseGame, SeatView
from counterplay.models.machine import Machine
from counterplay.models.model import Model
from counterplay.plan.mdp import MDP, MarkovRewardProcess, build_transition_matrix
from counterplay.utils.arrays import Floats, Ints, apply_tremble


class Controller(NamedTuple):
    """A deterministic finite-state controller for the responder."""

    actions: Ints
    """The intended action of each node, of shape (n_nodes,)."""
    table: Ints
    """The next node, of shape (n_nodes, n_opponent_actions, n_actions)."""
    start: int
    """The initial node."""

    @staticmethod
    def from_machine(machine: Machine) -> Controller:
        """Convert the responder's deterministic `machine`."""
        return Controller(
            machine.outputs.argmax(axis=1),
            machine.table.swapaxes(1, 2),
            int(machine.opening.argmax()),
        )

    def to_machine(self, view: SeatView) -> Machine:
        """Return the equivalent machine, for the responder's `view` of the game."""
        outputs = np.eye(len(view.own))[self.actions]
        opening = np.eye(1, len(outputs), self.start)[0]
        return Machine.from_table(outputs, self.table.swapaxes(1, 2), opening, view=view)


class ProductChain(NamedTuple):
    """The Markov chain on the reachable pairs of a controller's node and an opponent's state."""

    process: MarkovRewardProcess
    """The transitions between pairs, and the responder's expected payoff in each."""
    opening: Floats
    """The initial distribution, of shape (n_pairs,)."""
    pairs: Ints
    """Each pair as node * n_states + state, in ascending order."""


class POMDP(NamedTuple):
    """The responder's decision problem."""

    opponent: Machine
    """The opponent, whose outputs include the noise."""
    payoffs: Floats
    """The responder's payoffs, of shape (n_opponent_actions, n_actions)."""
    trembles: Floats
    """P(played action | intended action) for the responder, of shape (n_actions, n_actions)."""

    @staticmethod
    def from_opponent(model: Model, game: BaseGame, seat: int, noise: float) -> POMDP:
        """Return the problem of the player in `seat`, with `noise` on both players' actions."""
        payoffs = game.get_payoffs(seat).T
        opponent = model.to_machine(game.get_view(1 - seat))
        noisy_opponent = replace(opponent, outputs=apply_tremble(opponent.outputs, noise))
        return POMDP(noisy_opponent, payoffs, apply_tremble(np.eye(payoffs.shape[1]), noise))

    @property
    def rewards(self) -> Floats:
        """The expected payoff of each intended action, of shape (n_states, n_actions)."""
        return self._compute_rewards(self.opponent.outputs)

    def build_underlying_mdp(self) -> MDP:
        """Return the underlying MDP, in which the responder observes the opponent's state."""
        return self.build_mdp(self.opponent.outputs, *self.opponent.branches)

    def build_mdp(self, outputs: Floats, successors: Ints, probabilities: Floats) -> MDP:
        """Return the MDP of this game against an automaton whose state is observed.

        Args:
            outputs: The opponent's action distributions, of shape (n_states, n_opponent_actions).
            successors: The next states, of shape
                (n_states, n_opponent_actions, n_actions, n_branches).
            probabilities: The probability of each successor, of the same shape.
        """
        n_states = len(outputs)
        n_rows = n_states * len(self.trembles)
        # The axes are state, intended action, opponent's action, played action and branch.
        joint_probabilities = outputs[:, None, :, None] * self.trembles[:, None]
        weights = joint_probabilities[..., None] * probabilities[:, None]
        targets = np.broadcast_to(successors[:, None], weights.shape)
        transitions = build_transition_matrix(
            targets.reshape(n_rows, -1), weights.reshape(n_rows, -1), n_states
        )
        return MDP(transitions, self._compute_rewards(outputs))

    def build_product_chain(self, controller: Controller) -> ProductChain:
        """Return the Markov chain of a match between `controller` and the opponent."""
        n_states = self.opponent.n_states
        initial_states = np.flatnonzero(self.opponent.opening)
        initial_pairs = controller.start * n_states + initial_states
        pairs = frontier = initial_pairs
        while len(frontier):
            successors, probabilities = self._expand_pairs(controller, frontier)
            frontier = np.setdiff1d(successors[probabilities > 0], pairs)
            pairs = np.union1d(pairs, frontier)

        successors, probabilities = self._expand_pairs(controller, pairs)
        transitions = build_transition_matrix(
            pairs.searchsorted(successors), probabilities, len(pairs)
        )
        nodes, states = np.divmod(pairs, n_states)
        rewards = self.rewards[states, controller.actions[nodes]]
        opening = np.zeros(len(pairs))
        opening[pairs.searchsorted(initial_pairs)] = self.opponent.opening[initial_states]
        return ProductChain(MarkovRewardProcess(transitions, rewards), opening, pairs)

    def _compute_rewards(self, outputs: Floats) -> Floats:
        return outputs @ self.payoffs @ self.trembles.T

    def _expand_pairs(self, controller: Controller, pairs: Ints) -> tuple[Ints, Floats]:
        """Return the successors of `pairs` and their probabilities, with one row per pair."""
        opponent = self.opponent
        nodes, states = np.divmod(pairs, opponent.n_states)
        successors, probabilities = opponent.branches
        played_probabilities = self.trembles[controller.actions[nodes]]
        joint_probabilities = opponent.outputs[states, :, None] * played_probabilities[:, None]
        next_pairs = controller.table[nodes, :, :, None] * opponent.n_states + successors[states]
        weights = joint_probabilities[..., None] * probabilities[states]
        return next_pairs.reshape(len(pairs), -1), weights.reshape(len(pairs), -1)
