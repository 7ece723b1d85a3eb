"""The best model so far in each family, and the comparison between the families.

Every context tree and hidden-state model is also converted to a deterministic machine and
simplified. So either of them wins only if no deterministic machine reaches its evidence. The final
choice also allows for what the evidence leaves out: a table can fall out of step with the player
at a transition that the log never took, and a tree cannot.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from counterplay.core.log import Log
from counterplay.learn.context_tree import ContextTree, grow_tree
from counterplay.learn.deterministic.candidate import TableCandidate, score_table
from counterplay.learn.deterministic.local_search import (
    escape_local_optimum,
    reassign_start_states,
    select_best,
    simplify_candidate,
)
from counterplay.learn.encoding import EncodedLog, encode_log, get_output_rows
from counterplay.learn.iohmm.candidate import HMMCandidate
from counterplay.learn.marginal_likelihood import compute_dirichlet_evidence
from counterplay.models.machine import Inputs, Machine
from counterplay.models.minimization import canonicalize_machine, minimize_machine
from counterplay.utils.arrays import Floats, Ints

type ScoredModel = TableCandidate | ContextTree | HMMCandidate

_TREE_MARGIN = 10.0
"""Nats by which a tree must win, because it converts to a machine with many states."""
_MIN_SINGLE_TRANSITIONS = 3
"""A table is undersampled if this many transitions were taken only once."""
_MAX_LOSS_PER_NEW_TRANSITION = 10.0
"""Nats. It bounds the replay's estimate, which one switch to a lasting phase would dominate."""
_DOMINANCE_RATIO = 1.2
"""A model is far behind another if its negative log evidence is this many times larger."""
_MAX_SMALL_STATES = 16
"""A machine or tree up to this size takes little time to simplify."""
# Limits on a tree that is to be simplified, whose cost grows with states and with moves.
_MAX_TREE_STATES = 200
_MAX_STATES_TIMES_MOVES = 30_000_000
_MIN_OUTPUT = 1e-3
"""A floor on probabilities, so that one slip does not rule out a start state."""


@dataclass(frozen=True)
class Incumbents:
    log: Log
    encodings: dict[Inputs, EncodedLog]
    deterministic: TableCandidate
    tree: ContextTree
    hidden: HMMCandidate | None = None

    @staticmethod
    def from_log(
        log: Log, guess: Machine | None = None, hidden: HMMCandidate | None = None
    ) -> Incumbents:
        """Start from the context trees of `log`, and from `guess` and `hidden` if given."""
        encodings = {inputs: encode_log(log, inputs) for inputs in Inputs}
        trees = [grow_tree(encodings[inputs], inputs) for inputs in Inputs]
        start_states = np.zeros_like(encodings[Inputs.NONE].start_indices)
        self_loop = np.zeros((1, 1), dtype=int)
        memoryless = score_table(encodings[Inputs.NONE], Inputs.NONE, self_loop, start_states)
        best_tree = max(trees, key=lambda tree: tree.log_evidence)
        incumbents = Incumbents(log, encodings, simplify_candidate(memoryless), best_tree, hidden)
        if guess:
            candidate = incumbents._convert_machine(guess.to_machine(log.view))
            candidate = simplify_candidate(candidate, incumbents.best_score)
            incumbents = incumbents.add_candidates(candidate)
        is_best_tree_needed = incumbents._should_simplify(best_tree)
        for tree in trees:
            if incumbents._should_simplify(tree):
                incumbents = incumbents.add_candidates(incumbents._simplify_tree(tree))
            elif tree is best_tree and is_best_tree_needed:
                # An earlier tree's table may only have mistaken rare reactions for slips.
                candidate = incumbents._convert_modal_actions(tree.to_machine(log.view))
                if candidate.log_evidence > incumbents.best_score:
                    incumbents = incumbents.add_candidates(simplify_candidate(candidate))
        return incumbents

    @property
    def best_model(self) -> ScoredModel:
        models: list[ScoredModel] = [self.deterministic, self.tree]
        return max([*models, self.hidden] if self.hidden else models, key=self._compute_score)

    @property
    def best_score(self) -> float:
        return self._compute_score(self.best_model)

    @cached_property
    def has_independent_errors(self) -> bool:
        """Whether the best model is deterministic apart from slips, and those do not cluster."""
        candidate = self.deterministic
        return (
            self.best_model is candidate
            and candidate.is_pure
            and not _has_clustered_slips(candidate)
        )

    @property
    def appears_deterministic(self) -> bool:
        """Whether the deterministic candidate wins, with no hidden-state model close to it."""
        if self.has_independent_errors:
            return True
        threshold = _DOMINANCE_RATIO * self.deterministic.log_evidence
        is_hidden_far_behind = not self.hidden or self.hidden.log_evidence < threshold
        return self.best_model is self.deterministic and is_hidden_far_behind

    def select_final_model(self) -> ScoredModel:
        """Return `best_model`, unless the table is undersampled.

        Such a table may not behave as the tree that it simplifies. So it pays for its whole
        description, and for the moves that it is expected to spend out of step.
        """
        candidate = self.deterministic
        counts = candidate.transition_counts
        n_single_transitions = np.count_nonzero(counts == 1)
        if n_single_transitions < _MIN_SINGLE_TRANSITIONS:
            return self.best_model
        n_new_transitions = min(n_single_transitions, np.count_nonzero(counts == 0))
        loss = min(
            candidate.estimate_desynchronization_loss(self.log.view),
            _MAX_LOSS_PER_NEW_TRANSITION * n_new_transitions,
        )
        scored_models: list[tuple[float, ScoredModel]] = [
            (candidate.log_evidence - loss, candidate),
            (self.tree.log_evidence - _TREE_MARGIN, self.tree),
        ]
        if self.hidden:
            scored_models.append((self.hidden.log_evidence, self.hidden))
        return max(scored_models, key=lambda pair: pair[0])[1]

    def to_machine(self) -> Machine:
        model = self.select_final_model()
        machine = model.to_machine(self.log.view)
        if model is self.hidden:
            return canonicalize_machine(machine)
        return minimize_machine(machine).with_usage(self.log)

    def add_candidates(
        self, candidate: TableCandidate, hidden: HMMCandidate | None = None
    ) -> Incumbents:
        """Keep the better model of each family. A new best table is also searched further."""
        incumbents = self
        if hidden and (not self.hidden or hidden.log_evidence > self.hidden.log_evidence):
            incumbents = replace(incumbents, hidden=hidden)
        while select_best(incumbents.deterministic, candidate) is not incumbents.deterministic:
            candidate = escape_local_optimum(candidate, incumbents.best_score)
            incumbents = replace(incumbents, deterministic=candidate)
            candidate = incumbents._search_other_inputs()
        return incumbents

    def determinize_hmm(self, hidden: HMMCandidate) -> TableCandidate:
        """Round `hidden` to a table and simplify it. Return the incumbent if that cannot win."""
        if hidden.log_likelihood < self.deterministic.log_evidence:
            return self.deterministic
        opening, transitions, outputs = hidden.parameters
        table = transitions.argmax(axis=-1).T
        candidate = self._create_candidate(hidden.inputs, table, opening, outputs)
        candidate = simplify_candidate(candidate, self.best_score)
        # A fit far ahead of the incumbents has found structure, even if rounding damaged it.
        is_damaged = (
            candidate.log_evidence < self.best_score < _DOMINANCE_RATIO * hidden.log_likelihood
        )
        if is_damaged and not self.has_independent_errors:
            return escape_local_optimum(candidate)
        return candidate

    def _compute_score(self, model: ScoredModel) -> float:
        if not isinstance(model, ContextTree):
            return model.log_evidence
        # A tree is cheap to describe, but it must fit better to beat its own simplification.
        length_advantage = max(self.deterministic.description_length - model.description_length, 0)
        return model.log_evidence - length_advantage - _TREE_MARGIN

    def _search_other_inputs(self) -> TableCandidate:
        """Return the best conversion of the deterministic incumbent to other `Inputs`."""
        incumbent = self.deterministic
        conversions = {
            inputs: incumbent.convert_inputs(self.encodings[inputs], inputs)
            for inputs in Inputs
            if inputs is not incumbent.inputs
        }
        alternatives = [simplify_candidate(each, self.best_score) for each in conversions.values()]
        is_large = incumbent.n_states > _MAX_SMALL_STATES
        if incumbent.inputs.own and is_large and not self.has_independent_errors:
            # The own action can substitute for states that a large table lacks.
            alternatives.append(escape_local_optimum(simplify_candidate(conversions[Inputs.OTHER])))
        return select_best(*alternatives)

    def _should_simplify(self, tree: ContextTree) -> bool:
        """Small trees are cheap to try. Most players that need a large one observe the other."""
        if len(tree.outputs) <= _MAX_SMALL_STATES:
            return len(tree.outputs) > 1
        if self.hidden and self.hidden.log_evidence > tree.log_evidence:
            return False
        is_likely = tree is self.tree or tree.inputs is Inputs.OTHER
        return is_likely and not self.has_independent_errors

    def _simplify_tree(self, tree: ContextTree) -> TableCandidate:
        machine = tree.to_machine(self.log.view)
        candidate = self._convert_machine(machine)
        if machine.n_states > _MAX_SMALL_STATES:
            candidate = select_best(candidate, self._convert_modal_actions(machine))
        max_states = min(_MAX_TREE_STATES, 1 + _MAX_STATES_TIMES_MOVES / self.log.n_moves)
        if candidate.n_states <= max_states:
            return simplify_candidate(candidate, self.best_score)
        depth = max(map(len, tree.outputs))
        return self._simplify_tree(grow_tree(self.encodings[tree.inputs], tree.inputs, depth - 1))

    def _convert_modal_actions(self, machine: Machine) -> TableCandidate:
        """Minimize the modal actions exactly, which merges many contexts in one step."""
        modal_outputs = np.eye(len(self.log.view.own))[machine.outputs.argmax(axis=-1)]
        return self._convert_machine(minimize_machine(replace(machine, outputs=modal_outputs)))

    def _convert_machine(self, machine: Machine) -> TableCandidate:
        n_own, n_other = machine.inputs.get_shape(self.log.view)
        table = machine.table[:, :n_own, :n_other].reshape(machine.n_states, -1)
        return self._create_candidate(
            machine.inputs, table, machine.opening, get_output_rows(machine)
        )

    def _create_candidate(
        self, inputs: Inputs, table: Ints, opening: Floats, outputs: Floats
    ) -> TableCandidate:
        encoded = self.encodings[inputs]
        start_states = np.full(len(encoded.start_indices), opening.argmax())
        candidate = score_table(encoded, inputs, table, start_states)
        return reassign_start_states(candidate, np.maximum(outputs, _MIN_OUTPUT))


def _has_clustered_slips(candidate: TableCandidate) -> bool:
    """Test by a Bayes factor whether slips follow slips, as they do if a state is missing."""
    encoded = candidate.encoded
    is_modal = np.eye(encoded.n_actions, dtype=bool)[candidate.outputs.argmax(axis=1)]
    is_slip_symbol = np.pad(~is_modal.reshape(candidate.n_states, -1), [(0, 0), (0, 1)])
    is_slip = is_slip_symbol[candidate.state_path, encoded.output_symbols]
    follows_slip = is_slip[:-3] | is_slip[1:-2] | is_slip[2:-1]
    cells = np.ravel_multi_index((follows_slip, is_slip[3:]), (2, 2))
    counts = np.bincount(cells, minlength=4).reshape(2, 2)
    dependent_evidence = compute_dirichlet_evidence(counts, 0.5).sum()
    return bool(dependent_evidence > compute_dirichlet_evidence(counts.sum(axis=0), 0.5))
