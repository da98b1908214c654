"""The one distribution type: a Gaussian mixture for each galaxy."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import scipy  # Its modules load on first use, which spares a plain prediction their import.
from numpy.typing import ArrayLike

from hifrac.models import kernels
from hifrac.models.compiled import in_blocks
from hifrac.models.showing import draw_densities, quantiles_as_html

# A mixture takes 300 bytes a galaxy, and several times that to work on.
MIXTURE_CHUNK_ROWS = 16_384

_quantiles = jax.jit(kernels.quantiles)


class Mixture:
    """Gaussian mixtures over log10 M_HI, one for each of n galaxies, with SciPy's method names.

    Arguments broadcast against the galaxies, which are the last axis: a scalar or shape (n,) gives (n,), and shape
    (k, 1) gives (k, n). A galaxy without a prediction holds NaN, and every method returns NaN for it.

    Parameters
    ----------
    weights, means, sigmas : array_like
        Shaped (n, members, components), or (n, components) for a single member. Members (networks of an ensemble,
        or dropout passes) count equally, and their disagreement is the epistemic part of the variance.

    Examples
    --------
    >>> mass = hifrac.Mixture([[0.7, 0.3]], [[9.5, 8.0]], [[0.3, 0.6]])
    >>> mass.mean().round(2), mass.median().round(2)
    (array([9.05]), array([9.34]))
    """

    def __init__(self, weights: ArrayLike, means: ArrayLike, sigmas: ArrayLike) -> None:
        parts = np.broadcast_arrays(*(np.asarray(part, dtype=float) for part in (weights, means, sigmas)))
        if parts[0].ndim not in (2, 3):
            raise ValueError(f"Expected (galaxies, [members,] components), but the shape is {parts[0].shape}.")
        weights, self.means, self.sigmas = (part[:, None] if part.ndim == 2 else part for part in parts)
        if (weights < 0).any() or (weights.sum(axis=-1) == 0).any() or (self.sigmas <= 0).any():
            raise ValueError("Weights must be non-negative and not all zero, and sigmas positive.")
        self.weights = weights / weights.sum(axis=-1, keepdims=True)

    @classmethod
    def gaussian(cls, mean: ArrayLike, std: ArrayLike) -> "Mixture":
        """Make one Gaussian a galaxy.

        Parameters
        ----------
        mean, std : array_like
            In dex.

        Examples
        --------
        >>> Mixture.gaussian([9, 10], 0.3)
        Mixture(2 galaxies, 1 members, 1 components)
        """
        return cls(1.0, np.reshape(mean, (-1, 1)), np.reshape(std, (-1, 1)))

    @classmethod
    def concatenate(cls, mixtures: Sequence["Mixture"]) -> "Mixture":
        """Join the galaxies of several mixtures, in order.

        Parameters
        ----------
        mixtures : sequence of Mixture
            With the same numbers of members and components.

        Examples
        --------
        >>> len(Mixture.concatenate([Mixture.gaussian(9, 0.3)] * 2))
        2
        """
        parts = zip(*((m.weights, m.means, m.sigmas) for m in mixtures), strict=True)
        return cls(*(np.concatenate(part) for part in parts))

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, rows: Any) -> "Mixture":
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        return Mixture(self.weights[rows], self.means[rows], self.sigmas[rows])

    def __repr__(self) -> str:
        return "Mixture({} galaxies, {} members, {} components)".format(*self.means.shape)

    def _repr_html_(self) -> str:
        return quantiles_as_html(self)

    def plot(self, ax: Any = None, *, label: str | Sequence[str] | None = None, color: Any = None) -> Any:
        """Draw the density of each of a few galaxies, with its median and its 68% interval shaded.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, pyplot's current one.
        label : str or sequence of str, optional
            For a legend: one, or one for each galaxy.
        color : color, optional
            By default, the next in the axes' cycle.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> len(Mixture.gaussian([9, 10], 0.3).plot(Figure().add_subplot()).lines)
        2
        """
        return draw_densities(self, ax, label, color)

    @property
    def n_members(self) -> int:
        """The number of networks or passes behind each galaxy."""
        return self.means.shape[1]

    def member(self, index: int) -> "Mixture":
        """Give what one member alone predicts.

        Parameters
        ----------
        index : int
            From 0 to `n_members` − 1.

        Examples
        --------
        >>> Mixture(1, [[[9], [10]]], 0.3).member(1).mean()
        array([10.])
        """
        return Mixture(self.weights[:, index], self.means[:, index], self.sigmas[:, index])

    def shifted(self, dex: ArrayLike) -> "Mixture":
        """Add a constant to each galaxy.

        Parameters
        ----------
        dex : array_like
            Minus log10 M*, for example, gives the distribution of log10(M_HI/M*).

        Examples
        --------
        >>> Mixture.gaussian(9, 0.3).shifted(-10).mean()
        array([-1.])
        """
        return Mixture(self.weights, self.means + np.reshape(dex, (-1, 1, 1)), self.sigmas)

    def broadened(self, sigma: ArrayLike) -> "Mixture":
        """Convolve with Gaussian noise, such as a measurement error.

        Parameters
        ----------
        sigma : array_like
            In dex.

        Examples
        --------
        >>> Mixture.gaussian(9, 0.3).broadened(0.4).std()
        array([0.5])
        """
        return Mixture(self.weights, self.means, np.hypot(self.sigmas, np.reshape(sigma, (-1, 1, 1))))

    def _deviates(self, x: ArrayLike) -> np.ndarray:
        return (np.asarray(x, dtype=float)[..., None, None] - self.means) / self.sigmas

    def _average(self, terms: np.ndarray) -> np.ndarray:
        return (self.weights * terms).sum(axis=(-2, -1)) / self.n_members

    def _log_average(self, log_terms: np.ndarray) -> np.ndarray:
        if log_terms.size == 0:
            return self._average(log_terms)
        return scipy.special.logsumexp(log_terms, b=self.weights / self.n_members, axis=(-2, -1))

    def logpdf(self, x: ArrayLike) -> np.ndarray:
        """Give the natural logarithm of the density.

        Parameters
        ----------
        x : array_like
            Values of log10(M_HI/M☉).

        Examples
        --------
        >>> Mixture.gaussian(9, 0.3).logpdf(9).round(3)
        array([0.285])
        """
        return self._log_average(-0.5 * self._deviates(x) ** 2 - np.log(self.sigmas * math.sqrt(2 * math.pi)))

    def pdf(self, x: ArrayLike) -> np.ndarray:
        """Give the density, per dex.

        Parameters
        ----------
        x : array_like
            Values of log10(M_HI/M☉).

        Examples
        --------
        >>> Mixture.gaussian(9, 0.3).pdf(9).round(3)
        array([1.33])
        """
        return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> np.ndarray:
        """Give the chance of less HI.

        Parameters
        ----------
        x : array_like
            Values of log10(M_HI/M☉).

        Examples
        --------
        >>> Mixture.gaussian(9, 0.3).cdf(9.3).round(3)
        array([0.841])
        """
        return np.minimum(self._average(scipy.special.ndtr(self._deviates(x))), 1)

    def logcdf(self, x: ArrayLike) -> np.ndarray:
        """Give the natural logarithm of `cdf`, which holds far into the tail.

        Parameters
        ----------
        x : array_like
            Values of log10(M_HI/M☉).

        Examples
        --------
        >>> Mixture.gaussian(9, 0.3).logcdf(6).round(1)
        array([-53.2])
        """
        return self._log_average(scipy.special.log_ndtr(self._deviates(x)))

    def sf(self, x: ArrayLike) -> np.ndarray:
        """Give the chance of more HI.

        Parameters
        ----------
        x : array_like
            Values of log10(M_HI/M☉).

        Examples
        --------
        >>> Mixture.gaussian(9, 0.3).sf(9.3).round(3)
        array([0.159])
        """
        return np.minimum(self._average(scipy.special.ndtr(-self._deviates(x))), 1)

    def ppf(self, q: ArrayLike) -> np.ndarray:
        """Give quantiles, all from the one CDF, so that they are ordered.

        Parameters
        ----------
        q : array_like
            Levels between 0 and 1.

        Examples
        --------
        >>> Mixture.gaussian(9, 0.3).ppf(0.975).round(2)
        array([9.59])
        """
        shape = np.broadcast_shapes(np.shape(q), (len(self),))
        levels = np.broadcast_to(np.asarray(q, dtype=float), shape).reshape(math.prod(shape[:-1]), shape[-1])
        parts = self._galaxies_last()
        if shape[-1] != len(self):
            parts = tuple(np.broadcast_to(part, (*part.shape[:-1], shape[-1])) for part in parts)
        with jax.enable_x64(True):
            return in_blocks(_quantiles, *parts, levels, scipy.special.ndtri(levels)).reshape(shape)

    def median(self) -> np.ndarray:
        """Give the 50% quantile.

        Examples
        --------
        >>> Mixture.gaussian(9, 0.3).median()
        array([9.])
        """
        return self.ppf(0.5)

    def interval(self, confidence: float) -> tuple[np.ndarray, np.ndarray]:
        """Give the two ends of the central interval.

        Parameters
        ----------
        confidence : float
            The share of the probability that it holds.

        Examples
        --------
        >>> low, high = Mixture.gaussian(9, 0.3).interval(0.68)
        """
        if not 0 <= confidence <= 1:
            raise ValueError(f"confidence is a fraction between 0 and 1, such as 0.68; got {confidence}.")
        low, high = self.ppf([[(1 - confidence) / 2], [(1 + confidence) / 2]])
        return low, high

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> np.ndarray:
        """Draw masses, independently between galaxies.

        Parameters
        ----------
        size : int or tuple of int, optional
            The number of draws of each galaxy. The result is shaped (size, n), or (n,) without it.
        random_state : int or numpy.random.Generator, optional
            The source of randomness.

        Examples
        --------
        >>> Mixture.gaussian(9, 0.3).rvs(1000, random_state=0).shape
        (1000, 1)
        """
        rng = np.random.default_rng(random_state)
        shape = (*np.atleast_1d(() if size is None else size).astype(int), len(self))
        weights, means, sigmas = (
            part.reshape(self.n_members * part.shape[1], len(self)) for part in self._galaxies_last()
        )
        uniform, chosen = rng.random(shape) * self.n_members, np.zeros(shape, dtype=np.intp)
        for edge in np.cumsum(weights, axis=0)[:-1]:
            chosen += uniform >= edge
        rows = np.arange(len(self))
        return means[chosen, rows] + sigmas[chosen, rows] * rng.standard_normal(shape)

    def _galaxies_last(self) -> tuple[np.ndarray, ...]:
        return tuple(np.moveaxis(part, 0, -1) for part in (self.weights, self.means, self.sigmas))

    def mean(self) -> np.ndarray:
        """Give the mean of log10 M_HI.

        Examples
        --------
        >>> Mixture.gaussian(9, 0.3).mean()
        array([9.])
        """
        return self._average(self.means)

    def var(self) -> np.ndarray:
        """Give the variance, in dex².

        Examples
        --------
        >>> Mixture.gaussian(9, 0.3).var()
        array([0.09])
        """
        _, aleatoric, epistemic = kernels.moments(*self._galaxies_last())
        return aleatoric + epistemic

    def std(self) -> np.ndarray:
        """Give the standard deviation, in dex.

        Examples
        --------
        >>> Mixture.gaussian(9, 0.3).std()
        array([0.3])
        """
        return np.sqrt(self.var())

    def aleatoric_std(self) -> np.ndarray:
        """Give the scatter among galaxies with these inputs.

        Examples
        --------
        >>> Mixture(1, [[[9], [10]]], 0.3).aleatoric_std()
        array([0.3])
        """
        return np.sqrt(kernels.moments(*self._galaxies_last())[1])

    def epistemic_std(self) -> np.ndarray:
        """Give the scatter among the members' means.

        Examples
        --------
        >>> Mixture(1, [[[9], [10]]], 0.3).epistemic_std()
        array([0.5])
        """
        return np.sqrt(kernels.moments(*self._galaxies_last())[2])

    def linear_mean(self) -> np.ndarray:
        """Give the mean of M_HI itself, in solar masses, which lies above ``10**mean()``.

        Examples
        --------
        >>> (Mixture.gaussian(9, 0.3).linear_mean() / 1e9).round(2)
        array([1.27])
        """
        return self._average(10 ** (self.means + math.log(10) / 2 * self.sigmas**2))


def mixture_of(components: kernels.Components) -> Mixture:
    """From a network's output, in which galaxies are the last axis."""
    log_weights, means, sigmas = (np.moveaxis(np.asarray(part), -1, 0) for part in components)
    return Mixture(np.exp(log_weights), means, sigmas)
