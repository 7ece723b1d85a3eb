"""The pipeline from a user's file to a `Log`. `files.log_reader` runs the stages in order.

formats             bytes to a table of cells
layouts             exports and nested cells to one row per round, or per player and round
row_filter          the rows that `where` selects
schema_inference    the role of each column, proposed by its name and checked by `role_checks`;
                    `seat_series` finds those of more than two seats
row_selection       without rows that are not play, and with the partners of selected rows
player_names        blank and mistyped names
row_pairing         rows to rounds, with `seat_columns`, `absent_partners` and `group_seating`
matching_protocol   fixed partners, strangers or interleaved partners
match_segmentation  rounds to matches, with `repeated_rounds` and `skipped_rounds`
action_labels       cells to actions
states              the observed state
turn_taking         who moves in each round, and what the others have seen
payoff_inference    the game, and the order of its actions; `general_payoffs` for a general game
trajectories        who is described, and the columns that are constant within a match
covariates          the other columns that may explain the moves
accounting          the check that every row and every column of moves is used or reported
"""
