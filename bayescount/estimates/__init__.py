"""What a fit knows of its coefficients: a mode with its covariance, or draws."""
