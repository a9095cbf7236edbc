#!/usr/bin/env bash
# Builds askbus, and counts words with a broker, a tap, a master and two workers, each a process of its own.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

usage="usage: deploy/quickstart.sh [--all] [FILE...] | --web
Shows the top words of the files (by default the project's docs), and the traffic that it took to count them.
  --all  prints the count of every word, and nothing else
  --web  runs a small shop instead, until Ctrl-C, and prints the URL of a page that shows it
With ASKBUS_BIN set, it builds nothing and runs the programs in that directory."
top=10
targets=(wordcount-master wordcount-worker)
case ${1:-} in
  -h | --help) echo "$usage" && exit ;;
  --all) top=0 && shift ;;
  --web) targets=(example-shop) && shift ;;
  -*) echo "$usage" >&2 && exit 2 ;;
esac
files=$#
((files)) || set -- "$root/README.md" "$root"/docs/*.md
for file; do
  [[ -r $file && ! -d $file ]] || { printf 'quickstart: cannot read the file %q\n' "$file" >&2 && exit 1; }
done

bin=${ASKBUS_BIN:-$root/build/release/bin}
if [[ -z ${ASKBUS_BIN:-} ]]; then
  "$root/deploy/install-deps.sh" build
  echo "Building in $root/build/release" >&2
  cmake -S "$root" --preset release --log-level=WARNING >/dev/null
  cmake --build "$root/build/release" --parallel "$(nproc)" --target askbus-broker askbus-cli "${targets[@]}" >&2
fi

work=$(mktemp -d)
export TMPDIR=$work
clean_up() {
  trap '' INT TERM HUP
  local pid
  # The newest first, so that none of them misses the broker.
  for pid in $(jobs -p | tac); do
    # After Ctrl-C, bash can miss the end of a job, and would wait for that one for ever.
    if kill "$pid" 2>/dev/null; then wait "$pid" 2>/dev/null || true; fi
  done
  rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
trap 'exit 129' HUP

# start NAME PROGRAM ARGUMENT...: runs it in the background. The rest of its ready line is left in $ready, and the
# descriptor of its log in $log.
start() {
  local name=$1 line
  mkfifo "$work/$name.log"
  "$bin/$2" "${@:3}" >"$work/$name.out" 2>"$work/$name.log" &
  exec {log}<"$work/$name.log"
  while read -r -u "$log" line; do
    [[ $line == "ready "* ]] && ready=${line#ready } && return
    echo "$line" >&2
  done
  echo "quickstart: the $name did not start" >&2
  exit 1
}

start broker askbus-broker --listen 127.0.0.1:0
broker=$ready broker_id=$! broker_log=$log
if [[ ${targets[0]} == example-shop ]]; then
  export ASKBUS_BROKER=$broker
  for name in stock payments-1 payments-2 mailer orders-1 orders-2 storefront; do
    start "$name" example-shop "$name"
    cat <&"$log" >/dev/null & # Or its log would fill the pipe.
  done
  cat <&"$broker_log" >/dev/null &
  start web askbus web
  printf 'A shop of seven envs is running on the broker at %s, until Ctrl-C. Open\n\n  %s\n\n' "$broker" "$ready"
  wait $!
  exit
fi

heading='The top words'
if ((files == 0 && top > 0)); then
  # The docs are Markdown, whose commonest words would be a table's bars and "the".
  LC_ALL=C grep -ohE '[[:alpha:]]{6,}' "$@" | tr '[:upper:]' '[:lower:]' >"$work/docs.txt"
  set -- "$work/docs.txt"
  heading='The top words of six letters or more'
fi
start tap askbus tap "$broker"
tap_log=$log
start worker-1 wordcount-worker "$broker" worker-1
start worker-2 wordcount-worker "$broker" worker-2
echo "A broker, a tap and two workers are up at $broker. Starting the master." >&2

# In the background, because the shell takes no signal while it runs a command.
env --default-signal=INT "$bin/wordcount-master" "$broker" 2 "$top" "$@" <&0 >"$work/counts" &
wait $!
((top > 0)) || { cat "$work/counts" && exit; }

# Once the tap says that the broker has gone, it has printed all that came before.
kill "$broker_id"
while read -r -u "$tap_log" line && [[ $line != "askbus: lost "* ]]; do echo "$line" >&2; done
printf '\n%s:\n%s\n' "$heading" "$(<"$work/counts")"
printf "\nThe tap saw %d envelopes. The first of the word count's own:\n" "$(wc -l <"$work/tap.out")"
grep -m 10 ' wordcount\.' "$work/tap.out"
