"""The likelihood of a finite mixture of strategies.

Subject i follows strategy k with a prior probability that is a multinomial logit in the subject's
covariates. Given k, the moves have the multinomial likelihood of `learn.mixture.em`. A row of theta
holds a pair (1 - tremble, tremble) for each tremble, and then each free state's distribution.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from counterplay.learn.mixture.em import (
    MIN_PROBABILITY,
    MixtureData,
    compute_responsibilities,
    normalize_log_weights,
)
from counterplay.strategy_frequency.candidates import (
    N_TREMBLE_COLUMNS,
    PRESCRIBED_COLUMN,
    TREMBLE_COLUMN,
    CandidateStrategy,
)
from counterplay.utils.arrays import Bools, Floats, Ints, rank_dense

_OFFSET_DECIMALS = 9
"""Log-likelihood offsets that agree to this many decimals differ only by rounding."""


class MixtureParameters(NamedTuple):
    """Parameter values, or their standard errors. An extra leading axis holds replicates.

    Attributes:
        shares: The prior averaged over each group's subjects, shape (n_groups, n_strategies).
        logits: Multinomial logit coefficients, shape (n_groups, n_strategies, 1 + n_covariates).
            An unused strategy has an intercept of -inf.
        theta: Trembles and free probabilities, shape (n_blocks, n_cells).
    """

    shares: Floats
    logits: Floats
    theta: Floats


@dataclass(frozen=True, eq=False)
class MixtureLikelihood:
    """The likelihood function of a set of subjects.

    Attributes:
        data: The sufficient statistics. Each strategy is a component.
        design: A constant and the covariates, shape (n_subjects, 1 + n_covariates).
        n_trembles: The number of trembles in a row of theta: 1, or one for each strategy.
        clusters: Each subject's cluster, shape (n_subjects,), or None if they are independent.
    """

    data: MixtureData
    design: Floats
    n_trembles: int
    clusters: Ints | None = None

    @staticmethod
    def from_candidates(
        candidates: Sequence[CandidateStrategy],
        design: Floats,
        group: Ints,
        block: Ints,
        tremble_per_strategy: bool,
        clusters: Ints | None = None,
    ) -> MixtureLikelihood:
        """Lay out theta. Subjects share logits within a `group`, and theta within a `block`."""
        n_trembles = len(candidates) if tremble_per_strategy else 1
        n_tremble_cells = N_TREMBLE_COLUMNS * n_trembles
        cell_distribution = [cell // N_TREMBLE_COLUMNS for cell in range(n_tremble_cells)]
        column_cell: list[int] = []
        for k, candidate in enumerate(candidates):
            n_actions = len(candidate.machine.view.own)
            first_cell = N_TREMBLE_COLUMNS * k if tremble_per_strategy else 0
            column_cell += range(first_cell, first_cell + N_TREMBLE_COLUMNS)
            for _ in candidate.free_states:
                column_cell += range(len(cell_distribution), len(cell_distribution) + n_actions)
                cell_distribution += [cell_distribution[-1] + 1] * n_actions

        # A larger tremble than that of uniformly random play would invert the strategy.
        max_tremble = 1 - 1 / max(len(candidate.machine.view.own) for candidate in candidates)
        theta_bounds = np.tile([MIN_PROBABILITY, 1.0], (len(cell_distribution), 1))
        theta_bounds[PRESCRIBED_COLUMN:n_tremble_cells:N_TREMBLE_COLUMNS, 0] = 1 - max_tremble
        theta_bounds[TREMBLE_COLUMN:n_tremble_cells:N_TREMBLE_COLUMNS, 1] = max_tremble
        data = MixtureData(
            counts=np.ascontiguousarray(np.hstack([candidate.counts for candidate in candidates])),
            offsets=np.stack([candidate.offsets for candidate in candidates], axis=1),
            group=group,
            block=block,
            column_bounds=np.cumsum([0, *(candidate.counts.shape[1] for candidate in candidates)]),
            column_cell=np.array(column_cell),
            cell_distribution=np.array(cell_distribution),
            theta_bounds=theta_bounds,
        )
        return MixtureLikelihood(data, design, n_trembles, clusters)

    @property
    def n_subjects(self) -> int:
        return len(self.data.counts)

    @property
    def n_strategies(self) -> int:
        return int(self.data.offsets.shape[1])

    @property
    def n_groups(self) -> int:
        return int(self.data.group.max()) + 1

    @property
    def n_blocks(self) -> int:
        return int(self.data.block.max()) + 1

    @property
    def has_covariates(self) -> bool:
        return bool(self.design.shape[1] > 1)

    @property
    def n_parameters(self) -> int:
        """The number of identified parameters, for information criteria."""
        data = self.data
        observed_cells = data.column_cell[data.counts.any(axis=0)]
        observed_distributions = np.unique(data.cell_distribution[observed_cells])
        n_free_cells = (np.bincount(data.cell_distribution)[observed_distributions] - 1).sum()
        n_logits = (self.is_representative.sum(axis=1) - 1).sum() * self.design.shape[1]
        return int(n_logits + n_free_cells * self.n_blocks)

    @cached_property
    def representatives(self) -> Ints:
        """The first strategy with the same likelihood for every subject of the group.

        Its shape is (n_groups, n_strategies). A strategy with free states represents only itself.
        """
        data = self.data
        strategies = range(self.n_strategies)
        first_columns = data.column_bounds[:-1]
        is_fixed = np.diff(data.column_bounds) == N_TREMBLE_COLUMNS
        statistics = np.stack(
            [
                data.counts[:, first_columns + PRESCRIBED_COLUMN],
                data.counts[:, first_columns + TREMBLE_COLUMN],
                data.offsets.round(_OFFSET_DECIMALS) + 0.0,  # turns -0.0 into 0.0
            ]
        )
        representatives = []
        for group in range(self.n_groups):
            group_statistics = statistics[:, data.group == group]
            keys = [group_statistics[..., k].tobytes() if is_fixed[k] else k for k in strategies]
            representatives.append([keys.index(key) for key in keys])
        return np.array(representatives)

    @cached_property
    def is_representative(self) -> Bools:
        """Shape (n_groups, n_strategies). A representative holds the share of its class."""
        return self.representatives == np.arange(self.n_strategies)

    @cached_property
    def same_distribution(self) -> Floats:
        """1 where two cells belong to one distribution, else 0; shape (n_cells, n_cells)."""
        distributions = self.data.cell_distribution
        return (distributions[:, None] == distributions).astype(float)

    def select_subjects(self, mask: Bools) -> MixtureLikelihood:
        """Return the likelihood of the subjects in `mask`, with groups and blocks renumbered."""
        data = self.data._replace(
            counts=self.data.counts[mask],
            offsets=self.data.offsets[mask],
            group=rank_dense(self.data.group[mask]),
            block=rank_dense(self.data.block[mask]),
        )
        clusters = None if self.clusters is None else self.clusters[mask]
        return replace(self, data=data, design=self.design[mask], clusters=clusters)

    def pool_groups(self) -> MixtureLikelihood:
        """Return the likelihood in which all groups have the same logits."""
        return replace(self, data=self.data._replace(group=np.zeros_like(self.data.group)))

    def normalize_theta(self, weights: Floats) -> Floats:
        """Scale `weights`, of shape (..., n_cells), so that each distribution sums to 1."""
        return weights / (weights @ self.same_distribution)

    def compute_priors(self, logits: Floats) -> Floats:
        """Return each subject's prior over the strategies, shape (n_subjects, n_strategies)."""
        scores = np.einsum("ikd,id->ik", logits[self.data.group], self.design)
        return normalize_log_weights(scores)[0]

    def compute_posteriors(self, parameters: MixtureParameters) -> tuple[Floats, Floats]:
        """Return each subject's posterior over the strategies, and each one's log-likelihood."""
        priors = self.compute_priors(parameters.logits)
        return compute_responsibilities(self.data, priors, parameters.theta)

    def compute_log_likelihoods(self, parameters: MixtureParameters) -> Floats:
        """Return each subject's log-likelihood, shape (n_subjects,)."""
        return self.compute_posteriors(parameters)[1]
