"""The noise and the threshold. The enclaves' randomness has no seed, so each limit is far out."""

import itertools
import math
from collections import Counter

import numpy as np
import opendp.prelude as dp
import pytest
from scipy.stats import binomtest, chi2_contingency, chisquare, dlaplace

from pyteems import Params, Simulation, Tally
from pyteems._formats.params import plan_of

UNLIKELY = 1e-8
KEYS = [str(number) for number in range(4096)]


def fleet(tally, clients=4, servers=2, threads=1):
    return Simulation(Params(clients, servers, threads, 64, 0, 0, 0, 0, tally=tally))


def noise_of(tally, windows, **sizes):
    """Nobody reports in a poll, so its counts and sums are noise alone."""
    with fleet(tally, **sizes) as sim:
        rows = [row for _ in range(windows) for row in sim.step() or sim.tally()]
    return np.array([(row.count, row.sum) for row in rows]).T


def fit(samples, scale):
    """How likely so bad a fit to the discrete Laplace distribution is."""
    law = dlaplace(1 / scale)
    shares = np.array([0.002, 0.01, *np.linspace(0.04, 0.96, 24), 0.99, 0.998])
    edges = np.unique([*law.ppf(shares), *([-1, 0] if scale < 100 else [])])
    found = np.bincount(np.searchsorted(edges, samples), minlength=len(edges) + 1)
    return chisquare(found, np.diff([0, *law.cdf(edges), 1]) * len(samples)).pvalue


@pytest.mark.parametrize(
    ("epsilon", "bound", "threads"), [(1, 100, 1), (5, 1, 3), (0.001, 2**31 - 1, 1), (0.7, 0, 2)]
)
def test_the_noise_is_discrete_laplace_at_the_promised_scale(epsilon, bound, threads):
    counts, sums = noise_of(Tally(1, bound, 4096, epsilon, keys=KEYS), 12, threads=threads)
    assert len(counts) == 12 * 4096
    scale = (4 if bound else 2) / epsilon
    for samples, expected in [(counts, scale), (sums, scale * bound)][: 2 if bound else 1]:
        assert fit(samples, expected) > UNLIKELY
        assert fit(samples, expected * 0.92) < UNLIKELY
    if not bound:
        assert not sums.any()
        return
    assert chi2_contingency(np.histogram2d(counts > 0, sums > 0, 2)[0]).pvalue > UNLIKELY
    if bound > 100:  # A gap in the low digits would show the true sum's.
        assert chisquare(np.bincount(sums % 256)).pvalue > UNLIKELY


def test_no_two_threads_servers_windows_or_fleets_share_noise():
    tally = Tally(1, 2**31 - 1, 64, 0.001, keys=KEYS[:64])
    counts, sums = np.hstack([noise_of(tally, 2, servers=3, threads=2) for _ in range(2)])
    assert len(set(sums)) == 256
    assert len(set(counts)) > 230  # Two pairs are expected.


def test_the_threshold_is_the_least_for_which_opendp_grants_delta():
    dp.enable_features("contrib")
    space = (
        dp.map_domain(dp.atom_domain(T=str), dp.atom_domain(T="i64")),
        dp.l01inf_distance(dp.absolute_distance(T="i64")),
    )
    deltas = (0.05, 1e-3, 1e-6, 2.5e-9, 1e-12)
    for epsilon, delta, bound in itertools.product((0.01, 0.3, 1, 7.5, 20), deltas, (0, 100)):
        least = plan_of(Params(1, 1, tally=Tally(1, bound, 1, epsilon, delta))).tally_threshold
        for_counts = epsilon / 2 if bound else epsilon

        def loss(least, moved, scale=2 / for_counts):
            # Its accounting is for the counts that exceed its threshold.
            return dp.m.make_laplace_threshold(*space, scale, least - 1).map(moved)

        # A replaced report moves two counts by 1, and leaves each side one key of its own.
        assert loss(least, (2, 2, 1))[0] == pytest.approx(for_counts)
        assert loss(least, (1, 1, 1))[1] <= delta
        assert least == 2 or loss(least - 1, (1, 1, 1))[1] > delta
    assert plan_of(Params(1, 1, tally=Tally(1, 100, 1))).tally_threshold == 54


def test_a_lone_report_is_released_no_more_often_than_delta():
    tally, clients = Tally(1, 5, 4000, epsilon=1, delta=0.1), 20_000
    with fleet(tally, clients, servers=3) as sim:
        for client in range(clients):
            sim.report(client, b"%d" % client)
        sim.step()
        counts = [row.count for row in sim.tally()]
        least = plan_of(sim.params).tally_threshold
    chance = dlaplace(1 / 4).sf(least - 2)
    assert 0.1 * math.exp(-1 / 4) < chance <= 0.1
    assert binomtest(len(counts), clients, chance).pvalue > UNLIKELY
    assert counts == sorted(counts, reverse=True)
    assert counts[-1] == least


def test_ties_are_drawn_at_random_wherever_the_keys_lie():
    tally, keys = Tally(1, 0, 2, insecure_exact=True), [b"a", b"b", b"y" * 16, b"z" * 16]
    places = Counter()
    with fleet(tally, servers=3) as sim:
        for _ in range(300):
            for client, key in enumerate(keys):
                sim.report(client, key)
            sim.step()
            places[tuple(row.key for row in sim.tally())] += 1
    assert chisquare([places[pair] for pair in itertools.permutations(keys, 2)]).pvalue > UNLIKELY
