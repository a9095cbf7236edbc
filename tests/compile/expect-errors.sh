#!/usr/bin/env bash
# expect-errors.sh FILE COMPILER [OPTION...]
#
# A comment `// error: TEXT` in FILE says that the next line gives an error with TEXT in it. This passes if each such
# line gives that error and no other, and the rest of FILE gives none. So one run of the compiler checks many cases.
set -euo pipefail
file=$1
shift

diagnostics=$(LC_ALL=C "$@" -fsyntax-only -fno-diagnostics-show-caret -ftemplate-backtrace-limit=0 \
  -ftrack-macro-expansion=0 "$file" 2>&1) || true

awk -v file="$file" '
  function complain(line, problem) { print file ":" line ": " problem; failed = 1 }

  FILENAME == file {
    if (sub(/^ *\/\/ error: /, "")) expected[FNR + 1] = $0
    next
  }

  # g++ names the function, then the lines that led to it, and then gives its errors.
  /: In / { context = $0 }
  index($0, file ":") == 1 && !/: (note:|In) / { split($0, place, ":"); line = place[2] }
  / error: / {
    if (line in expected && index(context $0, expected[line])) found[line] = 1
    else complain(line, "did not expect: " $0)
  }

  END {
    for (line in expected) if (!(line in found)) complain(line, "no error says: " expected[line])
    exit failed
  }
' "$file" - <<<"$diagnostics"
