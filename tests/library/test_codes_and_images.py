import itertools

import numpy as np
import pytest

import pearlnet as pn
from pearlnet import generators


def parity_matrix(code, received):
    return np.array([np.isin(received.names, code[check].parents) for check in received.given], int)


@pytest.mark.parametrize("seed", range(3))
def test_a_code_is_regular_and_has_no_short_loop(seed):
    matrix = parity_matrix(*generators.ldpc(96, seed=seed))
    assert (set(matrix.sum(axis=0)), set(matrix.sum(axis=1))) == ({3}, {6})
    assert np.triu(matrix.T @ matrix, 1).max() == 1


def test_exact_decoding_sums_over_the_codewords():
    code, received = generators.ldpc(12, noise=1.0)
    words = np.array([*itertools.product([0, 1], repeat=12)])
    words = words[~(words @ parity_matrix(code, received).T % 2).any(axis=1)]
    chances = received.weights[np.arange(12), words].prod(axis=1)
    assert pn.infer(code, received).array(received.names)[:, 1] == pytest.approx(
        chances @ words / chances.sum()
    )


def test_the_channel_is_gaussian():
    _, received = generators.ldpc(20, noise=0.8, frames=2000)
    ratios = np.log(received.weights[..., 0] / received.weights[..., 1])
    assert (ratios.mean(), ratios.var()) == pytest.approx((2 / 0.64, 4 / 0.64), rel=0.03)
    assert generators.ldpc(6, noise=0)[1].weights.tolist() == [[1, 0]] * 6


def test_denoising_mends_most_wrong_pixels():
    clean = np.zeros((8, 12), int)
    clean[:, 6:] = 2
    net, seen = generators.denoising(image=clean, states=3)
    assert (len(net), len(net.factors)) == (96, 8 * 11 + 7 * 12)
    restored = pn.infer(net, seen, method="loopy", tol=1e-3).array(seen.names).argmax(axis=1)
    assert (restored != clean.ravel()).sum() < (seen.weights.argmax(axis=1) != clean.ravel()).sum() / 3


@pytest.mark.parametrize(
    "call",
    [
        lambda: generators.ldpc(noise=-1),
        lambda: generators.ldpc(frames=0),
        lambda: generators.denoising(image=[[0, 2]]),
        lambda: generators.denoising(image=[0, 1]),
        lambda: generators.denoising(image="photo.png"),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(pn.OptionError):
        call()


def test_both_are_families_of_a_sweep():
    sweep = pn.bench(["ldpc", "denoising"], sizes=[4], seeds=1, schedules=["sequential"], damping=[0.0])
    assert {(row["network"], row["observed"]) for row in sweep.rows} == {("ldpc", 6), ("denoising", 16)}
