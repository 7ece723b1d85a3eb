"""LCM: Learning to Cooperate with a Markovian teammate (Chakraborty and Stone, 2013).

`nested_models` counts actions under every prefix of the features and selects one prefix, `rmax`
plans on it, and `control_loop` alternates the two in blocks of rounds. `published` and `practical`
are two configurations of that loop, and `team` runs it in general games, where `factored`
models each teammate separately.
"""
