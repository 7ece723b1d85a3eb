"""The result of a strategy frequency estimation."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from counterplay.core.cluster_inference import format_too_few_clusters
from counterplay.core.clusters import Clusters
from counterplay.core.projection import ObservationSpace
from counterplay.models.machine import Machine
from counterplay.models.population import Population
from counterplay.strategy_frequency import formatting
from counterplay.strategy_frequency.groups import GroupShares
from counterplay.strategy_frequency.joint_projection import join_projections
from counterplay.strategy_frequency.likelihood import MixtureLikelihood
from counterplay.strategy_frequency.model_comparison import (
    LikelihoodRatioTest,
    compute_information_criterion,
    run_equal_shares_test,
)
from counterplay.strategy_frequency.optimization import MixtureFit
from counterplay.utils.arrays import normalize_rows
from counterplay.utils.atomic_write import PathLike
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_count
from counterplay.utils.validation import make_unknown_name_error

_MIN_PRINTED_P_VALUE = 0.001


@dataclass(frozen=True, eq=False, repr=False)
class Shares:
    """The estimates of `shares`. `result[name]` is one group, and `print(result)` a table.

    Attributes:
        groups: Each group's estimates, in natural order of the group names.
        strategies: The listed or discovered strategies, less any that selection removed.
        notes: Exclusions and caveats that apply to the estimates.
        bootstrap: The number of bootstrap replicates, or 0 if the errors are analytic.
        clusters: The units by which errors and tests are clustered, or None for the subjects.
        discovered: The population fitted to the log, or None if the strategies were listed.
        half_distance: The distance from the prescribed action over which a tremble's probability
            halves, or None if trembles are uniform.
    """

    groups: tuple[GroupShares, ...]
    strategies: dict[str, Machine]
    notes: tuple[str, ...]
    bootstrap: int
    clusters: Clusters | None
    discovered: Population | None
    half_distance: float | None
    _space: ObservationSpace
    _fits: tuple[MixtureFit, ...]
    _likelihood: MixtureLikelihood
    _seed: int

    def __getitem__(self, group: object) -> GroupShares:
        return self.groups[self._find_group_index(group)]

    def __repr__(self) -> str:
        table = formatting.format_text(self._build_table())
        return "\n".join([table, "", *self._list_footnotes()])

    @property
    def log_likelihood(self) -> float:
        """The total over all groups, in nats."""
        return sum(group.log_likelihood for group in self.groups)

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return compute_information_criterion(self._fits, "aic")

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with the number of subjects as the sample size."""
        return compute_information_criterion(self._fits, "bic")

    def test(self, *groups: object) -> LikelihoodRatioTest:
        """Test the hypothesis that groups have equal shares.

        Args:
            *groups: The names of the groups to compare. By default, all.

        Returns:
            The likelihood-ratio statistic, its degrees of freedom and a p-value. The p-value
            allows for `clusters`, and is None if there are too few of them.

        Raises:
            InputError: If a name is unknown, or there are fewer than two groups.
        """
        indices = {self._find_group_index(group) for group in groups} or range(len(self.groups))
        if len(indices) < 2:
            raise InputError("A test needs two groups or more")
        mask = np.isin(self._likelihood.data.group, list(indices))
        return run_equal_shares_test(self._likelihood.select_subjects(mask), self._seed)

    def population(self, group: object = None) -> Population:
        """Build a model of the subjects, for prediction, best responses or training.

        Args:
            group: The name of one group. By default all groups, weighted by their sizes.

        Returns:
            The strategies in use, with their fitted trembles and shares. If the strategies were
            discovered and `group` is None, `discovered` itself. In a general game, the types share
            one projection, with every statistic that one of them responds to.

        Raises:
            InputError: If the strategies' projections cannot be joined.
        """
        if self.discovered and group is None:
            return self.discovered
        machines = []
        expected_subjects = []
        for estimates in self.groups if group is None else [self[group]]:
            for name, build_machine in estimates.machines.items():
                machines.append(build_machine())
                expected_subjects.append(estimates.shares[name] * estimates.subjects)
        types = tuple(join_projections(machines, self._space))
        return Population(types, normalize_rows(np.array(expected_subjects)))

    def to_dict(self) -> dict[str, Any]:
        """Convert the estimates to built-in types.

        Returns:
            The keys "groups", "log_likelihood", "aic", "bic", "test" (None for a single group),
            "clusters" (None without clustering) and "notes". Undefined numbers are NaN.
        """
        test = self.test() if len(self.groups) > 1 else None
        notes = [*self._describe_types(), *self.notes]
        if test and test.p_value is None:
            notes.append(_format_test(test, self.clusters))
        return {
            "groups": [group.to_dict() for group in self.groups],
            "log_likelihood": self.log_likelihood,
            "aic": self.aic,
            "bic": self.bic,
            "test": asdict(test) if test else None,
            "clusters": self.clusters.to_dict() if self.clusters else None,
            "notes": notes,
        }

    def to_csv(self) -> str:
        """Format the estimates as CSV, in full precision.

        Returns:
            Text with the columns group, kind, name, value, standard_error, low and high.
        """
        return formatting.format_estimates_csv(self.groups)

    def posteriors_to_csv(self) -> str:
        """Format each subject's posterior probability of each strategy as CSV.

        Returns:
            Text with the columns group, subject, strategy and probability.
        """
        return formatting.format_posteriors_csv(self.groups)

    def to_latex(self) -> str:
        """Format the estimates as LaTeX.

        Returns:
            A tabular environment with a column for each group. It needs the booktabs package.
        """
        return formatting.format_latex(self._build_table())

    def write_report(self, path: PathLike, log_summary: Sequence[str] = ()) -> None:
        """Write a self-contained HTML page with the table and a chart for each group.

        Args:
            path: The file to write or replace.
            log_summary: Lines that describe how the log was read, to show at the end.
        """
        formatting.write_html(
            path,
            self._build_table(),
            self.groups,
            footnotes=self._list_footnotes(),
            diagram_svg=self._draw_types(),
            log_summary=log_summary,
        )

    def _find_group_index(self, group: object) -> int:
        names = [str(estimates.group) for estimates in self.groups]
        if str(group) not in names:
            raise make_unknown_name_error("group", str(group), names)
        return names.index(str(group))

    def _build_table(self) -> formatting.SharesTable:
        return formatting.build_shares_table(
            self.groups,
            is_bootstrapped=bool(self.bootstrap),
            cluster_label=self.clusters.plural_unit if self.clusters else None,
        )

    def _list_footnotes(self) -> list[str]:
        resamplings = format_count(self.bootstrap, "resampling")
        method = f"from {resamplings}" if self.bootstrap else "analytic"
        if self.clusters:
            method += f", {self.clusters.format_description()}"
        lines = [
            f"Standard errors in brackets, {method}. Log-likelihood {self.log_likelihood:.2f}, "
            f"AIC {self.aic:.1f}, BIC {self.bic:.1f}."
        ]
        errors = (error for group in self.groups for error in group.standard_errors.values())
        if any(map(math.isnan, errors)):
            lines.append("(?) marks a share that the log does not determine.")
        if len(self.groups) > 1:
            lines.append(_format_test(self.test(), self.clusters))
        return [*lines, *self._describe_types(), *self.notes]

    def _draw_types(self) -> str | None:
        """Return the diagram of the discovered types, unless they are described in words."""
        return self.discovered.to_svg() if self.discovered and not self._describe_types() else None

    def _describe_types(self) -> list[str]:
        types = self.strategies.items() if self.discovered else ()
        return [f"{name}: {machine.description}." for name, machine in types if machine.description]


def _format_test(test: LikelihoodRatioTest, clusters: Clusters | None) -> str:
    if test.p_value is None:
        assert clusters is not None
        return format_too_few_clusters(clusters.plural_unit)
    is_tiny = test.p_value < _MIN_PRINTED_P_VALUE
    p_value = f"< {_MIN_PRINTED_P_VALUE}" if is_tiny else f"= {test.p_value:.3f}"
    if clusters:
        method = f"shuffling {clusters.plural_unit}"
    else:
        degrees = format_count(test.degrees_of_freedom, "degree")
        method = f"likelihood ratio {test.statistic:.1f} on {degrees} of freedom"
    return f"Test of equal shares in all groups: {method}, p {p_value}."
