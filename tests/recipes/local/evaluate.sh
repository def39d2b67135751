#!/usr/bin/env bash
# Scores DIR's final model on the test set, with Kaldi's programs as the judge. Prints the word error
# rate at LM weight 10 and, for a frame-level network, the log-likelihood and frame accuracy.
# usage: local/evaluate.sh tdnn|lstm|tdnnf DIR [options of decode.sh]
set -euo pipefail
# shellcheck source=/dev/null
. ./cmd.sh && . ./path.sh
dir=$2 graph=exp/tri/graph ivectors=exp/nnet3/ivectors_test

case $1 in
tdnn)
  decoding=()
  chunks=(--left-context=13 --right-context=9 --num-frames=8)
  ;;
lstm)
  decoding=(--frames-per-chunk 20 --extra-left-context 20 --extra-left-context-initial 0
    --extra-right-context-final 0)
  chunks=(--left-context=20 --right-context=7 --num-frames=20 --left-context-initial=0)
  ;;
tdnnf)
  graph=exp/chain/graph
  decoding=(--acwt 1.0 --post-decode-acwt 10.0 --frames-per-chunk 100)
  chunks=()
  ;;
*) echo "$0: no network named '$1'" >&2 && exit 1 ;;
esac

model=$dir/final.raw
if [[ -e $dir/final.mdl ]]; then
  model=$dir/final.mdl
  steps/nnet3/decode.sh --cmd "${decode_cmd:?}" --nj 2 --skip-diagnostics true "${decoding[@]}" \
    --scoring-opts "--min-lmwt 10 --max-lmwt 10 --word-ins-penalty 0.0 --stats false" \
    "${@:3}" --online-ivector-dir $ivectors $graph data/test_hires "$dir/decode_test" >&2
  awk '/^%WER/ { print "wer", $2 }' "$dir/decode_test/wer_10_0.0"
fi

((${#chunks[@]})) || exit 0
# shellcheck source=/dev/null
HERD=0 . ./path.sh
nnet3-get-egs --num-pdfs=344 "${chunks[@]}" --online-ivector-period=10 \
  --online-ivectors=scp:$ivectors/ivector_online.scp scp:data/test_hires/feats.scp \
  "ark:gunzip -c corpus/test/pdf.gz | ali-to-post ark:- ark:- |" ark:- |
  nnet3-merge-egs --minibatch-size=1:64 ark:- ark:- |
  nnet3-compute-prob "$model" ark:- 2>&1 | awk '$3 == "Overall" { print $4, $8 }'
