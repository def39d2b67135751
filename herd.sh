# shellcheck shell=sh
# Puts Herd's programs ahead of Kaldi's. `herd init` makes this the last line of a recipe's path.sh:
#     . /path/to/herd/herd.sh
# With HERD=0 they go last instead, so Kaldi's programs run, and `herd` is still there for cmd.sh.
# Kaldi's Perl scripts source path.sh with /bin/sh, so this file is POSIX shell.

# shellcheck disable=SC3028
if [ -n "${BASH_VERSION:-}${ZSH_VERSION:-}" ]; then
  # zsh has no BASH_SOURCE, and gives a sourced file its own name in $0.
  herd_file=${BASH_SOURCE:-$0}
else
  # dash does not tell a sourced file its name, but holds the file open while it reads it. In a
  # subshell $$ is the parent's id, so the shell's own id comes from /proc.
  read -r herd_pid herd_file </proc/self/stat
  herd_file=$(readlink /proc/"$herd_pid"/fd/* | grep '/herd\.sh$' | tail -n 1)
fi
herd_bin=$(CDPATH='' cd -- "$(dirname -- "$herd_file")" >/dev/null && pwd -P)/bin

# Scripts source path.sh again and again, so take out the entry from last time.
herd_path=:$PATH:
while [ "${herd_path#*":$herd_bin:"}" != "$herd_path" ]; do
  herd_path=${herd_path%%":$herd_bin:"*}:${herd_path#*":$herd_bin:"}
done

if [ "${HERD:-1}" = 0 ]; then
  export PATH="${herd_path#:}$herd_bin"
else
  export PATH="$herd_bin${herd_path%:}"
  if [ ! -x "$herd_bin/herd" ]; then
    echo "herd.sh: there is no $herd_bin/herd, so Kaldi's programs will run; run make there" >&2
  fi
fi
unset herd_bin herd_file herd_path herd_pid
