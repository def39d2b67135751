#!/usr/bin/env bash
# Trains a small network from a flat start, and prints its chain log-probability on the test set.
#
# usage: local/train_e2e.sh kaldi|herd DIR [driver options]
#
# The corpus has neither audio nor a lexicon. So utterances are cut down to a multiple of 18 frames,
# where a recipe would change their speed, and their transcripts are the phones of their alignments.
set -euo pipefail
# shellcheck source=/dev/null
. ./cmd.sh && . ./path.sh
dir=$2 tree=exp/chain/e2e_tree
driver=(steps/nnet3/chain/e2e/train_e2e.py)
[[ $1 == kaldi ]] || driver=(herd train e2e)

# usage: prepare SET WSPECIFIER-OF-GRAPHS
prepare() {
  local data=data/$1_e2e
  mkdir -p "$data"
  cp "data/$1_hires"/{utt2spk,spk2utt,cmvn.scp,frame_shift} "$data"
  awk '{ print $1, $2 - $2 % 18 }' "data/$1_hires/utt2num_frames" >"$data/utt2num_frames"
  awk '{ print $1, $2 / 100 }' "$data/utt2num_frames" >"$data/utt2dur"
  cut -d' ' -f2 "$data/utt2num_frames" | sort -nu >"$data/allowed_lengths.txt"
  join "data/$1_hires/feats.scp" "$data/utt2num_frames" |
    awk '{ print $1, $2 "[0:" $3 - 1 "]" }' >"$data/feats.scp"
  ali-to-phones corpus/tri/final.mdl "ark:gunzip -c corpus/$1/ali.gz |" ark,t:- |
    utils/filter_scp.pl "$data/utt2spk" |
    compile-train-graphs --transition-scale=0 --self-loop-scale=0 $tree/tree $tree/final.mdl \
      $tree/L.fst ark:- "$2"
}

if [[ ! -e $tree/num_jobs ]]; then
  install -D -m 644 -t $tree corpus/chain/{tree,0.trans_mdl,phone_lm.fst} corpus/tri/phones.txt
  cp $tree/0.trans_mdl $tree/final.mdl
  awk '$2 && !/#/ { print 0, 0, $2, $2 } END { print 0 }' $tree/phones.txt | fstcompile >$tree/L.fst
  prepare train ark,scp:$tree/fst.1.ark,$tree/fst.1.scp
  prepare test ark:$tree/test.fsts
  nnet3-chain-e2e-get-egs --left-context=11 --right-context=11 --frame-subsampling-factor=3 \
    --num-frames="$(paste -sd, data/test_e2e/allowed_lengths.txt)" \
    scp:data/test_e2e/feats.scp ark:$tree/test.fsts $tree/final.mdl ark:- |
    nnet3-chain-normalize-egs corpus/chain/normalization.fst ark:- ark:$tree/test.cegs
  echo 1 >$tree/num_jobs
fi

mkdir -p "$dir/configs"
cat >"$dir/configs/network.xconfig" <<END
input dim=40 name=input
batchnorm-component name=normalised
relu-batchnorm-layer name=tdnn1 input=Append(-1,0,1) dim=96
relu-batchnorm-layer name=tdnn2 input=Append(-3,0,3) dim=96
relu-batchnorm-layer name=tdnn3 input=Append(-3,0,3) dim=96
relu-batchnorm-layer name=tdnn4 input=Append(-3,0,3) dim=96
output-layer name=output include-log-softmax=false dim=200
END
steps/nnet3/xconfig_to_configs.py --xconfig-file "$dir/configs/network.xconfig" --config-dir "$dir/configs"

"${driver[@]}" --stage=-10 --cmd="${train_cmd:?}" --use-gpu=false --dir="$dir" --tree-dir=$tree \
  --feat-dir=data/train_e2e --feat.cmvn-opts="--norm-means=false --norm-vars=false" \
  --chain.leaky-hmm-coefficient=0.1 --chain.l2-regularize=0.00005 --chain.apply-deriv-weights=false \
  --egs.opts="--nj 1 --num_utts_subset 30 --num_egs_diagnostic 10 --num-train-egs-combine 30" \
  --trainer.num-chunk-per-minibatch=8,4,2 --trainer.frames-per-iter=130000 --trainer.num-epochs=3 \
  --trainer.optimization.num-jobs-initial=1 --trainer.optimization.num-jobs-final=2 \
  --trainer.optimization.initial-effective-lrate=0.003 \
  --trainer.optimization.final-effective-lrate=0.0003 "${@:3}"

[[ -e $dir/final.mdl ]] || exit 0
# shellcheck source=/dev/null
HERD=0 . ./path.sh
nnet3-chain-merge-egs --minibatch-size=1:16 ark:$tree/test.cegs ark:- |
  nnet3-chain-compute-prob --leaky-hmm-coefficient=0.1 "$dir/final.mdl" corpus/chain/den.fst ark:- 2>&1 |
  awk '$3 == "Overall" { print $4, $8 }'
