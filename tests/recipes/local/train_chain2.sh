#!/usr/bin/env bash
# The steps that Kaldi's chain2 scripts leave to the recipe. local/train.sh calls this.
# usage: local/train_chain2.sh DIR CMD HELD_OUT_UTTERANCES [options of steps/chain2/train.sh]
set -euo pipefail
dir=$1 cmd=$2 held_out=$3
shift 3

context() { nnet3-info "$dir/configs/ref.raw" | sed -n "s/^$1-context: //p"; }
left=$(context left) right=$(context right)

install -D -m 644 corpus/chain/0.trans_mdl "$dir/init/default_trans.mdl"
install -m 644 corpus/chain/tree "$dir/default.tree"
for fst in den normalization phone_lm; do
  install -D -m 644 corpus/chain/$fst.fst "$dir/den_fsts/default.$fst.fst"
done
printf '%s %s\n' frame_subsampling_factor 3 langs default \
  model_left_context "$left" model_right_context "$right" >"$dir/init/info.txt"

steps/chain2/get_raw_egs.sh --cmd "$cmd" --lang default --frames-per-chunk 60,30 \
  --cmvn-opts "--norm-means=false --norm-vars=false" \
  --left-context $((left + 1)) --right-context $((right + 1)) \
  --frame-subsampling-factor 3 --alignment-subsampling-factor 3 \
  --online-ivector-dir exp/nnet3/ivectors_train data/train_hires "$dir" exp/tri_lats "$dir/raw_egs"
steps/chain2/process_egs.sh --cmd "$cmd" --num-utts-subset "$held_out" \
  "$dir/raw_egs" "$dir/processed_egs"
steps/chain2/randomize_egs.sh --num-blocks 4 --frames-per-job $((held_out * 2600)) \
  "$dir/processed_egs" "$dir/egs"
# Model combination merges this subset in minibatches of exactly 256 chunks of one length.
head -n 500 "$dir/processed_egs/train.scp" >"$dir/egs/train_subset.scp"
steps/chain2/compute_preconditioning_matrix.sh --cmd "$cmd" --nj 1 \
  "$dir/configs/init.raw" "$dir/egs" "$dir"
nnet3-init --srand=0 "$dir/configs/init.raw" "$dir/configs/final.config" "$dir/init/default.raw"
nnet3-am-init "$dir"/init/default{_trans.mdl,.raw,.mdl}

exec steps/chain2/train.sh --cmd "$cmd" --num-jobs-initial 1 --num-jobs-final 2 \
  --initial-effective-lrate 0.002 --final-effective-lrate 0.0002 --minibatch-size 32,16 "$@" \
  "$dir/egs" "$dir"
