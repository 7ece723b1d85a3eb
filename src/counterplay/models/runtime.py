"""A machine as a player in the match loop.

Each round depends on the previous round's state, so speed is limited by that chain of loads. The
tables are therefore flat, the indices unsigned (Numba wraps negative signed indices), and a
deterministic action is looked up without sampling.
"""

import inspect
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterplay._jit import jit_inline
from counterplay.core.player import Player, PlayerState, observe
from counterplay.core.rng import compute_cdf, derive_uniform, draw_uniform, sample_categorical
from counterplay.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    from counterplay.models.machine import Machine

_RANDOM_ACTION = -1


class MachineState(NamedTuple):
    """A machine's flat tables, and one player's position in them.

    Attributes:
        fixed_actions: Each row's only action, or -1 if it has several.
        outputs: Cumulative action probabilities, a row for each state and context.
        successors: `Machine.successors`, flattened.
        chances: `Machine.chances`, cumulative over branches and flattened.
        strides: The strides of those two for the state, the own action and the other's action.
        n_branches: The number of branches of each transition.
        state: The current state, of shape (1,).
        uniform: This round's uniform number, of shape (1,). Its low bits select the branch.
    """

    fixed_actions: Ints
    outputs: Floats
    successors: NDArray[np.uint32]
    chances: Floats
    strides: tuple[int, int, int]
    n_branches: int
    state: NDArray[np.uint32]
    uniform: Floats

    @staticmethod
    def from_tables(policy: Floats, successors: Ints, chances: Floats) -> MachineState:
        """Return the flat form of these attributes of a `Machine`, in state 0."""
        _, n_own, n_other, n_branches = successors.shape
        own_stride = n_other * n_branches if n_own > 1 else 0
        other_stride = n_branches if n_other > 1 else 0
        outputs = policy.reshape(-1, policy.shape[-1])
        is_deterministic = np.count_nonzero(outputs, axis=1) == 1
        return MachineState(
            np.where(is_deterministic, outputs.argmax(axis=1), _RANDOM_ACTION),
            outputs=compute_cdf(outputs),
            successors=successors.astype(np.uint32).ravel(),
            chances=compute_cdf(chances).ravel(),
            strides=(n_own * n_other * n_branches, own_stride, other_stride),
            n_branches=n_branches,
            state=np.zeros(1, dtype=np.uint32),
            uniform=np.zeros(1),
        )

    @jit_inline
    def act(self, u: float) -> int:
        self.uniform[0] = u
        action = self.fixed_actions[self.state[0]]
        return action if action >= 0 else sample_categorical(self.outputs[self.state[0]], u)

    @jit_inline
    def observe(self, own: int, other: int) -> None:
        edge = self.state[0] * self.strides[0] + own * self.strides[1] + other * self.strides[2]
        if self.n_branches > 1:
            branch_cdf = self.chances[edge : edge + self.n_branches]
            edge += sample_categorical(branch_cdf, derive_uniform(self.uniform[0]))
        self.state[0] = self.successors[np.uint64(edge)]


class _InterpretedMachineState(MachineState):
    """The same steps uncompiled, which is faster than Numba's dispatch from Python."""

    act = inspect.unwrap(MachineState.act)
    observe = inspect.unwrap(MachineState.observe)


class MachinePlayer(Player):
    """A machine in one match."""

    state: MachineState

    def __init__(self, machine: Machine, seed: int | None) -> None:
        state = machine.player_state._replace(state=np.zeros(1, np.uint32), uniform=np.zeros(1))
        super().__init__(state, machine.view, seed)
        u = draw_uniform(int(self.seed), 0)
        state.state[0] = sample_categorical(machine.opening_cdf, u)

    def get_interpreted_state(self) -> PlayerState:
        # A memoryview shares the array's memory, and indexing it returns Python numbers.
        state = self.state
        values: list[Any] = [
            state.fixed_actions.data,
            state.outputs,
            state.successors.data,
            state.chances,
            state.strides,
            state.n_branches,
            state.state.data,
            state.uniform.data,
        ]
        return _InterpretedMachineState(*values)


class ContextualMachineState(NamedTuple):
    """A machine whose outputs have a row for each context of each state."""

    machine: MachineState
    n_contexts: int

    @jit_inline
    def act_in_context(self, context: int, u: float) -> int:
        self.machine.uniform[0] = u
        row = np.uint64(self.machine.state[0] * self.n_contexts + context)
        action = self.machine.fixed_actions[row]
        return action if action >= 0 else sample_categorical(self.machine.outputs[row], u)

    @jit_inline
    def observe(self, own: int, other: int) -> None:
        observe(self.machine, own, other)
