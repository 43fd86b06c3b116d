# shellcheck shell=bash
# Shared by the other scripts, which run from the project's top folder.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_packages=(g++ make cmake libhiredis-dev libcli11-dev nlohmann-json3-dev libssl-dev)
test_packages=(libgtest-dev redis-server redis-tools openssl tmux zsh fish bash-completion mandoc
  bsdutils util-linux mount procps python3 dpkg-dev file miller jq sqlite3 git)
# shellcheck disable=SC2034 # The scripts that source this file use it.
lint_packages=(clang-format clang-tidy-22 lua-check shellcheck)

# Installs those of the named Debian packages that are missing.
need() {
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get; going on in the hope that these are installed: ${missing[*]}" >&2
    return 0
  fi
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# build FOLDER TARGET [CMAKE OPTION...]
build() {
  need "${build_packages[@]}"
  echo "Building $2 in $1" >&2
  cmake -S . -B "$1" -DCMAKE_BUILD_TYPE=Release "${@:3}" >/dev/null
  cmake --build "$1" --target "$2" --parallel "$(nproc)" >/dev/null
}

# run_tests FOLDER [CTEST OPTION...]
# Tests mostly wait for other processes, so several run on each core.
run_tests() {
  ctest --test-dir "$1" --parallel "$((3 * $(nproc)))" --output-on-failure --no-tests=error "${@:2}"
}

# build_tests FOLDER [CMAKE OPTION...]
build_tests() {
  need "${build_packages[@]}" "${test_packages[@]}"
  build "$1" tq_tests -DTQ_TESTS=ON "${@:2}"
}
