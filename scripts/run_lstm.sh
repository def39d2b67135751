#!/usr/bin/env bash
# An example: trains an LSTM on the GPUs of all the PCs in .queue/machines. Run it in a Kaldi
# recipe's folder on the shared disk, with herd.sh in path.sh, once there are alignments.
# usage: run_lstm.sh DATA LANG ALIGNMENTS DIR [further flags of herd train]
set -euo pipefail
(($# >= 4)) || { sed -n 's/^# usage/usage/p' "$0" >&2 && exit 2; }
data=$1 lang=$2 alignments=$3 dir=$4
# shellcheck source=/dev/null
. ./path.sh

herd doctor || echo "$0: going on in spite of that" >&2

pdfs=$(am-info "$alignments/final.mdl" | awk '/pdfs/ { print $NF }')
mkdir -p "$dir/configs"
cat >"$dir/configs/network.xconfig" <<END
input name=input dim=$(feat-to-dim "scp:$data/feats.scp" -)
fixed-affine-layer name=lda input=Append(-2,-1,0,1,2) delay=5 affine-transform-file=$dir/configs/lda.mat
fast-lstmp-layer name=lstm1 cell-dim=1024 recurrent-projection-dim=256 non-recurrent-projection-dim=256 delay=-1
fast-lstmp-layer name=lstm2 cell-dim=1024 recurrent-projection-dim=256 non-recurrent-projection-dim=256 delay=-2
fast-lstmp-layer name=lstm3 cell-dim=1024 recurrent-projection-dim=256 non-recurrent-projection-dim=256 delay=-3
output-layer name=output output-delay=5 dim=$pdfs max-change=1.5
END
steps/nnet3/xconfig_to_configs.py --xconfig-file "$dir/configs/network.xconfig" \
  --config-dir "$dir/configs"

# --fit-jobs gives every GPU a job from early on. Running this script again resumes the training.
herd train rnn --cmd="herd run" --fit-jobs=true --trainer.optimization.num-jobs-initial=2 \
  --trainer.num-epochs=6 --trainer.samples-per-iter=20000 \
  --trainer.optimization.initial-effective-lrate=0.0003 \
  --trainer.optimization.final-effective-lrate=0.00003 \
  --trainer.rnn.num-chunk-per-minibatch=128,64 --egs.chunk-width=20 \
  --egs.chunk-left-context=40 --egs.chunk-left-context-initial=0 \
  --feat-dir="$data" --lang="$lang" --ali-dir="$alignments" --dir="$dir" "${@:5}"

herd report --output="$dir/report.html" "$dir"
