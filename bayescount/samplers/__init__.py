"""Exact Markov chain Monte Carlo: one module for each sampler, and the choice among them."""
