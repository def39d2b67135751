"""What the LDA statistics do that cannot be compared with Kaldi's."""

import re

import numpy as np

from .cases import CASES, PREAMBLE, lda

COPIES = 100


def class_counts(herd, options):
    egs = f"ark:for i in \\$(seq {COPIES}); do cat $M/egs.ark; done |"
    text = herd(f'{PREAMBLE}nnet3-acc-lda-stats --binary=false {options} $M/1.raw "{egs}" -').stdout
    return np.array(re.search(r"<ZERO_ACCS> +\[(.*?)]", text)[1].split(), float)


def test_pruning_keeps_the_expected_counts_and_follows_the_seed(herd):
    exact = class_counts(herd, "")
    first, again, other = (class_counts(herd, f"--rand-prune=4 --srand={s}") for s in (1, 1, 2))
    assert list(first) == list(again) != list(other)
    assert not any(first % 4)
    # A weight of 1 becomes 4 with probability 1/4, which has variance 3.
    assert all(abs(first - exact) < 4 * np.sqrt(3 * exact))


def test_merged_chain_examples_give_the_same_statistics(herd):
    egs = '"ark:nnet3-chain-merge-egs --minibatch-size=3 ark:$DATA/egs/chain.cegs ark:- |"'
    merged = lda("nnet3-chain-acc-lda-stats", "2 3", egs)
    merged.check(merged.result(herd), CASES["lda-chain"].result(herd))
