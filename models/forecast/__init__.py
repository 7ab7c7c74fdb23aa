"""Quantiles of each hour's peak, for many series at once."""

from models.forecast.engine import LEVELS, Forecast, Score, forecast

__all__ = ["LEVELS", "Forecast", "Score", "forecast"]
