# shellcheck shell=bash
# Bash completion of herd's commands and options, which it learns from --help.

_herd() {
  local word=$2 help
  # Bash splits a word at "=". What follows one, like any argument, is completed as a file name.
  if [[ $3 == = ]]; then
    return
  elif ((COMP_CWORD == 1)); then
    help=$("$1" --help 2>/dev/null | awk '/^  [a-z]/ && $1 != "herd" { print $1 }')
    mapfile -t COMPREPLY < <(compgen -W "$help --help --version" -- "$word")
  elif [[ $word == -* ]]; then
    help=$("$1" "${COMP_WORDS[1]}" --help 2>&1 </dev/null |
      awk '/^  --/ { sub(/[=,].*/, "", $1); print $1 (/\((int|float|double|string),/ ? "=" : "") }')
    mapfile -t COMPREPLY < <(compgen -W "$help" -- "$word")
    [[ ${COMPREPLY[0]:-} != *= ]] || compopt -o nospace 2>/dev/null || true
  fi
}
complete -o default -F _herd herd
