"""A transition matrix as a product of two factors, and Krylov solvers for its Markov chain."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, gmres

from counterplay.utils.arrays import Floats, Ints
from counterplay.utils.errors import InputError

_RESIDUAL_TOLERANCE = 1e-12
"""Relative to the norm of the rewards."""
_ROUNDING_ERROR = 1e-14
"""The residual cannot fall below this times the norm of the solution."""
_RESTART = 60
_MAX_EXPLICIT_RESTARTS = 5
"""A chain that needs more mixes slowly. It then has small cuts, so its LU factors are sparse."""
_MAX_IMPLICIT_RESTARTS = 100


class NotConvergedError(InputError):
    """An iterative solver did not reach its tolerance."""


@dataclass(frozen=True, eq=False)
class FactoredMatrix:
    """The product `left @ right`, which supports the operations that `MDP` needs."""

    left: sparse.csr_array
    right: sparse.csr_array | LinearOperator

    __array_ufunc__ = None  # so that NumPy defers to `__rmatmul__`

    def __matmul__(self, values: Floats) -> Floats:
        return self.left @ (self.right @ values)

    def __rmatmul__(self, weights: Floats) -> Floats:
        return self.right.T @ (weights @ self.left)

    def __getitem__(self, rows: Ints) -> FactoredMatrix:
        return FactoredMatrix(self.left[rows], self.right)

    @property
    def is_explicit(self) -> bool:
        """Whether `multiply_factors` is available."""
        return isinstance(self.right, sparse.csr_array)

    def multiply_factors(self) -> sparse.csr_array:
        """Return the product as one matrix. `is_explicit` must hold."""
        assert isinstance(self.right, sparse.csr_array)
        return self.left @ self.right

    def solve_discounted(self, rewards: Floats, discount: float) -> Floats:
        """Solve v = r + discount * P v for v. Raise NotConvergedError on failure."""
        tolerance = max(_RESIDUAL_TOLERANCE, _ROUNDING_ERROR / (1 - discount))
        return self._solve_system(rewards, discount, tolerance * float(np.linalg.norm(rewards)))

    def solve_gain_and_bias(self, rewards: Floats) -> tuple[Floats, Floats]:
        """Solve g = P g and g + h = r + P h. Raise NotConvergedError on failure.

        I - P is singular, but invertible on its range. That contains both right-hand sides, and so
        all of GMRES's iterates (Ipsen and Meyer, 1998). No recurrent classes need to be found.
        """
        tolerance = _RESIDUAL_TOLERANCE * float(np.linalg.norm(rewards))
        deviations = self._solve_system(rewards - self @ rewards, 1.0, tolerance)
        # The error of the first solution bounds the residual of the second from below.
        return rewards - deviations, self._solve_system(deviations, 1.0, 100 * tolerance)

    def _solve_system(self, right_hand_side: Floats, discount: float, tolerance: float) -> Floats:
        shape = (len(right_hand_side),) * 2
        operator = LinearOperator(shape, lambda x: x - discount * (self @ x), dtype=float)
        max_restarts = _MAX_EXPLICIT_RESTARTS if self.is_explicit else _MAX_IMPLICIT_RESTARTS
        solution, status = gmres(
            operator,
            right_hand_side,
            rtol=0,
            atol=tolerance,
            restart=_RESTART,
            maxiter=max_restarts,
        )
        if status:
            raise NotConvergedError(
                f"The chain of {shape[0]:,} states mixes too slowly to be solved. Use a smaller "
                "game or smaller models"
            )
        return solution
