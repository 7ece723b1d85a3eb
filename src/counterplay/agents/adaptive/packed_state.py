"""The adaptive agent as a `PlayerState`: a packed `AgentState` and the addresses of its steps.

The agent is too large to inline into the match loop for each kind of opponent; see
`_jit.indirect_call`.
"""

from typing import Any, NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay._jit.indirect_call import (
    allocate_state_buffer,
    call_indirect,
    get_function_address,
    pack_state,
)
from counterplay.agents.adaptive.agent_state import AgentState
from counterplay.agents.adaptive.ensemble import observe_round, select_action
from counterplay.utils.arrays import Ints


class _PackedFields(NamedTuple):
    buffer: Ints
    act_address: int
    observe_address: int


class PackedAgentState(_PackedFields):
    agent_state: AgentState
    """Not a tuple field, so compiled code never sees it. It owns the arrays that `buffer` uses."""

    @staticmethod
    def from_agent_state(agent_state: AgentState) -> PackedAgentState:
        """Pack `agent_state`, compiling the steps for its types if necessary."""
        empty = PackedAgentState(
            allocate_state_buffer(agent_state),
            get_function_address(select_action, agent_state, 0.0),
            get_function_address(observe_round, agent_state, 0, 0),
        )
        return empty.with_agent_state(agent_state)

    def with_agent_state(self, agent_state: AgentState) -> PackedAgentState:
        """Pack another state of the same Numba type, without looking up the addresses again."""
        packed = PackedAgentState(self.buffer.copy(), self.act_address, self.observe_address)
        packed.agent_state = agent_state
        pack_state(packed.buffer, agent_state)
        return packed

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        # A copy of `buffer` would point to the original's arrays.
        return PackedAgentState.from_agent_state, (self.agent_state,)

    @jit_inline
    def act(self, u: float) -> int:
        return call_indirect(self.act_address, self.buffer, (np.float64(u),))

    @jit_inline
    def observe(self, own: int, other: int) -> None:
        call_indirect(self.observe_address, self.buffer, (np.int64(own), np.int64(other)))
