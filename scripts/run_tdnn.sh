#!/usr/bin/env bash
# An example: trains a TDNN on the GPUs of all the PCs in .queue/machines. Run it in a Kaldi
# recipe's folder on the shared disk, with herd.sh in path.sh, once there are alignments.
# usage: run_tdnn.sh DATA LANG ALIGNMENTS DIR [further flags of herd train]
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
fixed-affine-layer name=lda input=Append(-2,-1,0,1,2) affine-transform-file=$dir/configs/lda.mat
relu-renorm-layer name=tdnn1 dim=1024
relu-renorm-layer name=tdnn2 dim=1024 input=Append(-1,2)
relu-renorm-layer name=tdnn3 dim=1024 input=Append(-3,3)
relu-renorm-layer name=tdnn4 dim=1024 input=Append(-7,2)
relu-renorm-layer name=tdnn5 dim=1024
output-layer name=output dim=$pdfs max-change=1.5
END
steps/nnet3/xconfig_to_configs.py --xconfig-file "$dir/configs/network.xconfig" \
  --config-dir "$dir/configs"

# --fit-jobs gives every GPU a job from early on. Running this script again resumes the training.
herd train dnn --cmd="herd run" --fit-jobs=true --trainer.optimization.num-jobs-initial=2 \
  --trainer.num-epochs=3 --trainer.samples-per-iter=400000 \
  --trainer.optimization.initial-effective-lrate=0.0015 \
  --trainer.optimization.final-effective-lrate=0.00015 \
  --trainer.optimization.minibatch-size=256,128 \
  --feat-dir="$data" --lang="$lang" --ali-dir="$alignments" --dir="$dir" "${@:5}"

herd report --output="$dir/report.html" "$dir"
