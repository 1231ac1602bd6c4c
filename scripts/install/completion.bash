# shellcheck shell=bash
# Completion for bash, and for zsh after `autoload bashcompinit && bashcompinit`.
# Commands and flags are read from --help, so `complete -F _tfcc ./mnist` serves a program too.

_tfcc() {
  local word=$2 previous=$3 help='' words=''
  if ((COMP_CWORD > 1)) && [[ ${COMP_WORDS[1]} == @(init|import|export|fetch|doctor|job) ]]; then
    help=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null)
  fi
  [[ $help ]] || help=$("$1" --help 2>/dev/null)
  case $previous in
    --cpu) words=$(tr -d '\n' <<<"$help" | sed -nE 's/.*--cpu LIST +any of ([^;]+).*/\1/p' | tr , ' ') ;;
    --gpu) words='none sm_70 sm_75 sm_80 sm_86 sm_89 sm_90' ;;
    --emit) words='ir fused schedule kernel llvm asm cuda ptx cubin' ;;
    --precision) words=$(sed -nE 's/.*--precision ([a-z0-9|]+).*/\1/p' <<<"$help" | tr '|' ' ') ;;
    --device) words='auto cpu gpu' ;;
    fetch) words='mnist fashion_mnist cifar10' ;;
    *)
      if [[ $word == -* ]]; then
        words=$(grep -oE -- '--[a-z][a-z0-9_-]*' <<<"$help" | sort -u)
      elif ((COMP_CWORD == 1)); then
        words=$(sed -nE 's/^  [^ -][^ ]* \[?([a-z]+).*/\1/p' <<<"$help")
      fi
      ;;
  esac
  mapfile -t COMPREPLY < <(
    compgen -W "$words" -- "$word"
    if [[ $previous == @(*tfcc|check|export) ]]; then
      compgen -f -X '!*.model' -- "$word"
      compgen -d -- "$word"
    fi
  )
}

complete -o default -o filenames -F _tfcc tfcc
