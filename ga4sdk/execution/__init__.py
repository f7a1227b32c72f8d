"""Plans and executes a run. This package works from `Table` specifications and never sees a model.

`planner` turns the tables, a `WarehouseState` and `RunOptions` into an `ExecutionPlan` (`plan`). `executor` runs that
plan and commits each batch. `results` reports both to the user.
"""
