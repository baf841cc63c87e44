"""Prefill and decoding with Llama. Decoding does little but read the weights and the cache.

With `EARLY`, a kernel starts while those before it still run. Until `wait` it may read only what no kernel of this
step writes: its weights, the positions and the cache's older entries. So the memory is never idle between kernels.
"""
