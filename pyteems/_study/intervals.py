"""95% confidence intervals. Their samples are launches, never epochs within one launch."""

import numpy as np
import numpy.typing as npt
from scipy.special import stdtrit  # type: ignore[import-untyped]

Floats = npt.NDArray[np.float64]


def student_factor(degrees_of_freedom: npt.ArrayLike) -> Floats:
    """How many standard errors a 95% interval reaches to each side."""
    return np.asarray(stdtrit(degrees_of_freedom, 0.975), dtype=np.float64)


def half_width(means: list[float]) -> float:
    """Of the interval around the mean of these launches; NaN for a single launch."""
    if len(means) < 2:
        return np.nan
    return float(student_factor(len(means) - 1) * np.std(means, ddof=1) / np.sqrt(len(means)))


def ratio_spread(errors: Floats, degrees_of_freedom: Floats) -> Floats:
    """The factor by which a ratio's interval reaches up and down.

    Each argument has a row for the numerator and one for the denominator, and `errors` are relative
    standard errors. This is Welch's interval for the logarithm of the ratio.
    """
    variance = (errors**2).sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        welch = variance**2 / (errors**4 / degrees_of_freedom).sum(axis=0)
    return np.where(variance == 0, 1.0, np.exp(student_factor(welch) * np.sqrt(variance)))
