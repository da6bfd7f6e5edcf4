"""The log densities that optimisers and samplers evaluate, and the vectors that they take."""
