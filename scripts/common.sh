# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the root of the repository.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Keeps the kernels that tests and demos compile out of the user's own cache.
export TENSORWISE_CACHE_DIR="$PWD/build/kernel-cache"

# Lets checkouts in different folders share what ccache holds.
export CCACHE_BASEDIR=$PWD

# shellcheck disable=SC2034  # For the scripts that source this.
build_packages=(g++ cmake ninja-build ccache llvm-19-dev libabsl-dev libtbb-dev libhwy-dev libfmt-dev
  libgtest-dev libgmock-dev rapidjson-dev libzip-dev zlib1g-dev libzstd-dev libboost-context-dev
  locales python3)
# shellcheck disable=SC2034
python_packages=(python3-dev python3-venv)

# install_into VENV ARGUMENT...: makes the environment if need be, and runs `uv pip install` in it.
install_into() {
  if [[ ! -x $1/bin/uv ]]; then
    echo "Making a Python environment in $1" >&2
    python3 -m venv --clear "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check uv
  fi
  "$1/bin/uv" pip install --quiet --python "$1/bin/python" "${@:2}"
}

# Installs those of the named Debian packages that are missing. Other systems name their packages
# differently, so there it only lists them.
require_packages() {
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. Make sure that you have the equivalents of: $*" >&2
    return
  fi

  local package missing=()
  for package in "$@"; do
    if [[ $(dpkg-query -W -f='${db:Status-Status}\n' "$package" 2>/dev/null | grep -cx installed) == 0 ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]})) || return 0

  local as_root=()
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}
