"""The primitives that generated formulas are written in, for CPU and CUDA alike."""
