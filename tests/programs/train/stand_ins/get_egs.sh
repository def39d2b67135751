#!/usr/bin/env bash
# Stands in for Kaldi's three get_egs scripts, which the tests do not have. It takes the arguments
# that `herd train` gives them, makes two archives, and holds out every eighth utterance.
set -euo pipefail
declare -A option=([constrained]=true [target-type]='')
while [[ $1 == --* ]]; do option[${1#--}]=$2 && shift 2; done
data=$1 labels=${*: -2:1} dir=${*: -1}
mkdir -p "$dir/info"
echo "${option[cmvn-opts]}" >"$dir/cmvn_opts"
flags=(--num-frames="${option[frames-per-eg]}")
for name in {left,right}-context left-context-initial right-context-final; do
  flags+=("--$name=${option[$name]}")
  echo "${option[$name]}" >"$dir/info/${name//-/_}"
done
ivectors=${option[online-ivector-dir]}
[[ -z $ivectors ]] || flags+=(--online-ivectors="scp:$ivectors/ivector_online.scp"
  --online-ivector-period="$(<"$ivectors/ivector_period")")

# usage: examples AWK-CONDITION
if (($# == 4)); then
  chain=$2 program=nnet3-chain word=cegs
  ${option[constrained]} || flags+=(--transition-model="$chain/0.trans_mdl")
  examples() {
    lattice-align-phones --replace-output-symbols=true "$labels/final.mdl" \
      "ark:gunzip -c $labels/lat.*.gz |" ark:- |
      chain-get-supervision --lattice-input=true --convert-to-pdfs="${option[constrained]}" \
        --frame-subsampling-factor="${option[alignment-subsampling-factor]}" \
        --left-tolerance="${option[left-tolerance]}" --right-tolerance="${option[right-tolerance]}" \
        "$chain/tree" "$chain/0.trans_mdl" ark:- ark:- |
      nnet3-chain-get-egs --frame-subsampling-factor="${option[frame-subsampling-factor]}" \
        "${flags[@]}" "$chain/normalization.fst" "scp:awk '$1' $data/feats.scp |" ark:- ark:-
  }
else
  program=nnet3 word=egs maker=(nnet3-get-egs --num-pdfs=12)
  case ${option[target-type]} in
  dense) maker=(nnet3-get-egs-dense-targets --num-targets=12) targets=scp:$labels ;;
  sparse) targets="ark:ali-to-post scp:$labels ark:- |" ;;
  *) targets="ark:gunzip -c $labels/ali.*.gz | ali-to-pdf $labels/final.mdl ark:- ark:- | ali-to-post ark:- ark:- |" ;;
  esac
  examples() { "${maker[@]}" "${flags[@]}" "scp:awk '$1' $data/feats.scp |" "$targets" ark:-; }
fi

exec 2>"$dir/log"
examples 'NR % 8' | $program-shuffle-egs ark:- ark:- | $program-copy-egs ark:- "ark:$dir/$word."{1,2}.ark
examples 'NR % 8 == 0' >"$dir/valid_diagnostic.$word"
$program-subset-egs --n=20 "ark:$dir/$word.1.ark" "ark:$dir/train_diagnostic.$word"
cp "$dir/train_diagnostic.$word" "$dir/combine.$word"
