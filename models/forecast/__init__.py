"""Quantiles of each hour's peak, for many series at once. docs/forecasting.md gives the method."""

from models.forecast.engine import Forecast, backtest, forecast
from models.forecast.quantiles import LEVELS
from models.forecast.scoring import Score

__all__ = ["LEVELS", "Forecast", "Score", "backtest", "forecast"]
