#!/usr/bin/env bash
# Trains one of the corpus's networks with Kaldi's own driver, into exp/NAME.
#
# usage: local/train.sh [options] tdnn|lstm|raw_tdnn|raw_lstm|tdnnf|chain2 [driver options]
#   --dir DIR        train there instead
#   --cmd CMD        run jobs with this, and not cmd.sh's $train_cmd
#   --quick true     a few tiny iterations, for a recipe directory of about 150 utterances
#   --stage N        go on from this iteration
#   --use-gpu true
#   --herd-train true  with `herd train` in place of the driver
# Driver options come last, so they override this script's.
set -euo pipefail
# shellcheck source=/dev/null
. ./cmd.sh && . ./path.sh
dir='' cmd=${train_cmd:?} quick=false stage=-10 use_gpu=false herd_train=false
# shellcheck source=/dev/null
. utils/parse_options.sh
name=${1:?name a network}
shift
dir=${dir:-exp/$name}
network=${name#raw_}
network=${network/chain2/tdnnf}

# usage: pick FULL QUICK
pick() { if $quick; then echo "$2"; else echo "$1"; fi; }
held_out=$(pick 50 10)

# usage: drive NAME SCRIPT FLAGS...
drive() { if $herd_train; then exec herd train "$1" "${@:3}"; else exec "steps/nnet3/$2" "${@:3}"; fi; }

if ((stage <= -10)); then
  mkdir -p "$dir/configs"
  sed "s|=$network/lda.mat|=$dir/configs/lda.mat|" "corpus/$network/network.xconfig" \
    >"$dir/configs/network.xconfig"
  if [[ $name == chain2 ]]; then # These scripts train outputs that are named after a language.
    sed -i -e '/name=output /{p;s//name=output-default input=prefinal-chain /}' \
      -e '/name=output-xent /{p;s//name=output-default-xent input=prefinal-xent /}' \
      "$dir/configs/network.xconfig"
  fi
  steps/nnet3/xconfig_to_configs.py --xconfig-file "$dir/configs/network.xconfig" \
    --config-dir "$dir/configs"
fi

if [[ $name == chain2 ]]; then
  exec local/train_chain2.sh "$dir" "$cmd" "$held_out" --num-epochs "$(pick 6 1)" \
    --use-gpu "$($use_gpu && echo yes || echo no)" "$@"
fi

flags=(--stage="$stage" --cmd="$cmd" --use-gpu="$use_gpu" --dir="$dir" --feat-dir=data/train_hires
  --feat.online-ivector-dir=exp/nnet3/ivectors_train
  --feat.cmvn-opts="--norm-means=false --norm-vars=false"
  --trainer.srand=0 --trainer.max-param-change=2.0
  --trainer.optimization.num-jobs-initial=1 --trainer.optimization.num-jobs-final=2
  --cleanup.remove-egs=false --cleanup.preserve-model-interval=10)
frame_egs="--nj 2 --num-utts-subset $held_out --num-train-frames-combine $(pick 10000 500)"

case $network in
tdnn)
  driver=dnn
  flags+=(--trainer.num-epochs="$(pick 3 0.5)" --trainer.samples-per-iter="$(pick 20000 3000)"
    --trainer.optimization.initial-effective-lrate=0.005
    --trainer.optimization.final-effective-lrate=0.0005
    "--trainer.optimization.minibatch-size=256,128"
    --egs.opts="$frame_egs --num-frames-diagnostic $(pick 4000 500)")
  ;;
lstm)
  driver=rnn
  flags+=(--trainer.num-epochs="$(pick 6 1.5)" --trainer.samples-per-iter="$(pick 4000 600)"
    --trainer.optimization.initial-effective-lrate=0.003
    --trainer.optimization.final-effective-lrate=0.0003
    --trainer.optimization.shrink-value=0.99 --trainer.optimization.momentum=0.5
    "--trainer.rnn.num-chunk-per-minibatch=32,16" --trainer.deriv-truncate-margin=8
    --egs.chunk-width=20 --egs.chunk-left-context=20 --egs.chunk-right-context=0
    --egs.chunk-left-context-initial=0 --egs.chunk-right-context-final=0
    --egs.opts="$frame_egs --num-frames-diagnostic $(pick 6000 500)")
  ;;
tdnnf)
  chain_egs="--frames-overlap-per-eg 0 --constrained false --num-utts-subset $held_out"
  drive chain chain/train.py "${flags[@]}" --tree-dir=exp/chain/tree --lat-dir=exp/tri_lats \
    --chain.xent-regularize=0.1 --chain.leaky-hmm-coefficient=0.1 --chain.l2-regularize=0.0 \
    --chain.apply-deriv-weights=false --chain.lm-opts=--num-extra-lm-states=200 \
    --trainer.dropout-schedule=0,0@0.20,0.5@0.50,0 \
    --trainer.add-option=--optimization.memory-compression-level=2 \
    --egs.opts="$chain_egs --num-egs-diagnostic 100 --num-train-egs-combine 100" \
    --egs.chunk-width=100,80,60 --trainer.num-chunk-per-minibatch=32,16 \
    --trainer.frames-per-iter="$(pick 130000 25000)" --trainer.num-epochs="$(pick 6 1)" \
    --trainer.optimization.initial-effective-lrate=0.002 \
    --trainer.optimization.final-effective-lrate=0.0002 "$@"
  ;;
*) echo "$0: no network named '$name'" >&2 && exit 1 ;;
esac

$quick && flags+=(--trainer.prior-subset-size=200 --trainer.num-jobs-compute-prior=1)
if [[ $name == raw_* ]]; then
  echo num_targets=344 >>"$dir/configs/vars"
  ali-to-pdf exp/tri_ali/final.mdl "ark:gunzip -c exp/tri_ali/ali.*.gz |" \
    "ark,scp:$dir/targets.ark,$dir/targets.scp"
  drive "raw-$driver" "train_raw_$driver.py" "${flags[@]}" --nj=2 --use-dense-targets=false \
    --targets-scp="$dir/targets.scp" "$@"
fi
drive "$driver" "train_$driver.py" "${flags[@]}" --ali-dir=exp/tri_ali --lang=data/lang "$@"
