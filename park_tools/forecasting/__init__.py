"""Forecasts from histories: backtests, their scores and plots, and the shipped priors."""
