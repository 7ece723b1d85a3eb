"""Planning against a model of the opponent: MDP and POMDP solvers, and the best response."""
