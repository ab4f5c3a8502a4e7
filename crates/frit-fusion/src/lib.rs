//! Internal to frit: the planner, which fuses array operations into kernels.
