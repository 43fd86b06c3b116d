# shellcheck shell=bash
# Completion for tq. The binary knows its own options and queues, so it is asked.

_tq() {
  local line=${COMP_LINE:0:COMP_POINT} typed=$2 kind candidate
  # Bash replaces only what follows the last : or =, so that much of each candidate is left out.
  local word=${line##*[!\\] }
  local kept=${word%"$typed"}
  kept=${kept//[\\\'\"]/}
  COMPREPLY=()
  {
    read -r kind
    case $kind in
      commands) mapfile -t COMPREPLY < <(compgen -c -- "$typed") && compopt -o default ;;
      files) compopt -o default ;;
    esac
    while IFS=$'\t' read -r candidate _; do
      candidate=${candidate#"$kept"}
      case $word in
        \'*) candidate=${candidate//\'/\'\\\'\'} ;;
        \"*) [[ $candidate != *[\$\`\"\\!]* ]] || continue ;;
        *) printf -v candidate %q "$candidate" ;;
      esac
      COMPREPLY+=("$candidate")
    done
  } < <("${1/#\~/$HOME}" __complete "$line" 2>/dev/null)
}
complete -F _tq tq
