//! Array expressions, fused and compiled at run time for the CPU and CUDA.
