"""Conversion of a table to the validated rows, inputs, target and folds of a model.

`dataset.build_dataset` runs these stages. Each takes the previous stage's value.

===========  ====================  =============
module       function              returns
===========  ====================  =============
roles        resolve_roles         ColumnRoles
reading      read_columns          TypedTable
filtering    filter_rows           FilteredRows
targets      define_target         LabeledRows
ordering     order_rows            OrderedRows
screening    screen_inputs         ScreenedRows
duplicates   group_duplicate_rows  ScreenedRows
dataset      split_dataset         Dataset
===========  ====================  =============

To add a role, add it to `ColumnRoles` (a field, and an entry in `columns_by_parameter`), and read its values into
`RoleValues`, whose `take` keeps them aligned through every stage.

The stages use `recognition`, `positions`, `locations`, `columns`, `sentinels`, `missing_targets`, `leakage`,
`identities`, `weights` and `folds`.
Encoders (`encoding`, `soft_clipping`) are not a stage: they are
fitted later, on the training rows of each fold.
"""
