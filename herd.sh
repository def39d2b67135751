# shellcheck shell=bash
# Puts Herd's programs ahead of Kaldi's. Make this the last line of a recipe's path.sh:
#     . /path/to/herd/herd.sh
# With HERD=0 they go last instead, so Kaldi's programs run, and `herd` is still there for cmd.sh.

# zsh has no BASH_SOURCE, and gives a sourced file its own name in $0.
# shellcheck disable=SC2128
herd_bin=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE:-$0}")" >/dev/null && pwd -P)/bin

# Scripts source path.sh again and again, so take out the entry from last time.
herd_path=:$PATH:
while [[ $herd_path == *":$herd_bin:"* ]]; do
  herd_path=${herd_path%%":$herd_bin:"*}:${herd_path#*":$herd_bin:"}
done

if [[ ${HERD:-1} == 0 ]]; then
  export PATH=${herd_path#:}$herd_bin
else
  export PATH=$herd_bin${herd_path%:}
  if [[ ! -x $herd_bin/herd ]]; then
    echo "herd.sh: there is no $herd_bin/herd, so Kaldi's programs will run; run make there" >&2
  fi
fi
unset herd_bin herd_path
