#!/usr/bin/env bash
# Builds, tests and packages Sakia on Debian 12. Each command installs the packages that it lacks.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

usage() {
  cat <<'END'
usage: ./dev.sh COMMAND
  demo             count the words of /usr/share/common-licenses with MapReduce
  build            build build/bin/sakia, optimised and usable in place
  test [ARG...]    run all tests, then the unit tests under sanitizers; ARGs go to ctest
  lint [CHECK...]  run the linters, or those named: format, python, javascript, shell, includes, names,
                   boost, docs, tidy
  bench [NAME...]  run the benchmarks in bench/, or those named; --peers adds Ray, Dask and Flink
  soak [MINUTES]   run all apps and a bank on three nodes under random faults (default: 20)
  races [TEST...]  run the tests of shards, or those named, under ThreadSanitizer
  fuzz [SECONDS]   fuzz each of our parsers for so long (default: 60)
  experiments SIZE run the placement experiments, quick or full, into build/experiments
  package          build a .deb and a Python wheel in build/dist
END
}

build_packages=(g++ cmake ninja-build ccache mold libboost-dev libcaf-dev libcli11-dev
  libmsgpack-cxx-dev libspdlog-dev libsqlite3-dev libtomlplusplus-dev libxxhash-dev
  libcurl4-openssl-dev libsimdjson-dev libssl-dev nlohmann-json3-dev prometheus-cpp-dev python3-dev
  libhiredis-dev libjemalloc-dev libseccomp-dev coinor-libcbc-dev libarchive-dev zlib1g-dev
  libbrotli-dev libzstd-dev libabsl-dev tzdata slirp4netns libpq-dev librdkafka-dev)
# NodeSource's nodejs has these headers too, and conflicts with Debian's package of them.
[[ -f /usr/include/node/node_api.h ]] || build_packages+=(libnode-dev)
develop_packages=("${build_packages[@]}" python3-msgpack python3-numpy libgtest-dev libgmock-dev
  librapidcheck-dev python3-jsonschema python3-pip python3-setuptools python3-venv python3-wheel
  curl openssl iproute2 libfaketime libtbb-dev)
lint_packages=(clang-format-14 clang-tidy-14 clang-tools-14 mypy shellcheck)
product_targets=(cli/all sdk/all executor/all server/all)

# Lets checkouts in different folders share compiled objects.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

say() { printf 'dev.sh: %s\n' "$*" >&2; }

fail() {
  say "$@"
  exit 1
}

has() { command -v "$1" >/dev/null; }

install_packages() {
  has dpkg-query || fail "this is not Debian; docs/install.md says how to build with CMake"
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    has sudo || fail "no sudo here; as root, run: apt-get update; apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq || say "could not update every package list; trying anyway"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
}

# unpack_packages NAME PACKAGE... unpacks them all into build/tools/NAME, which appears only whole.
unpack_packages() {
  local folder=$PWD/build/tools/$1 file
  say "unpacking ${*:2} into $folder"
  rm -rf "$folder.new"
  mkdir -p "$folder.new"
  (cd "$folder.new" && apt-get download -qq "${@:2}") ||
    fail "cannot fetch ${*:2}; as root, run apt-get update, and try again"
  for file in "$folder.new"/*.deb; do
    dpkg-deb -x "$file" "$folder.new" || fail "cannot unpack $file"
    rm "$file"
  done
  rm -rf "$folder"
  mv "$folder.new" "$folder"
}

# unpack_program PROGRAM PACKAGE puts on PATH a program whose package would start a service if it
# were installed.
unpack_program() {
  local folder=$PWD/build/tools/$2
  PATH=$PATH:/usr/sbin:$folder/usr/bin:$folder/usr/sbin
  has "$1" || unpack_packages "$2" "$2"
}

# Installing PostgreSQL would also create a database cluster for the whole system.
unpack_postgres() {
  local program
  for program in postgres {,build/tools/postgresql}/usr/lib/postgresql/*/bin/postgres; do
    [[ $("$program" --version 2>/dev/null) =~ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 15)) && return
  done
  install_packages libgssapi-krb5-2 libicu72 libldap-2.5-0 liblz4-1 libpam0g libpq5 libreadline8 \
    libssl3 libsystemd0 libxml2 libzstd1 tzdata
  unpack_packages postgresql postgresql-15 postgresql-client-15
}

unpack_stores() {
  unpack_program etcd etcd-server
  unpack_postgres
}

unpack_patroni() {
  install_packages python3-{cdiff,click,dateutil,etcd,pkg-resources,prettytable} \
    python3-{psutil,psycopg2,urllib3,yaml}
  unpack_program patroni patroni
  unpack_program etcdctl etcd-client
}

# For the tests of `sakia cluster migrate`.
unpack_redis() {
  # Debian's redis-server is only a link to a program of redis-tools, which starts no service.
  install_packages redis-tools
  local folder=$PWD/build/tools/redis-server
  PATH=$PATH:$folder/usr/bin
  has redis-server && return
  mkdir -p "$folder/usr/bin"
  ln -sf /usr/bin/redis-check-rdb "$folder/usr/bin/redis-server"
}

configure() { cmake --log-level=WARNING --preset "$@" >/dev/null; }

build_product() {
  install_packages "${build_packages[@]}"
  # A folder that is already set up for the tests stays so.
  [[ -f build/build.ninja ]] || configure release -DSAKIA_DEVELOP=OFF
  cmake --build build --parallel "$(nproc)" --target "${product_targets[@]}"
}

# Only `sakia cluster up` needs the stores, so the build counts without them.
build_in_place() {
  build_product
  (unpack_stores) || say "without etcd and PostgreSQL, all but 'sakia cluster up' works"
}

run_demo() {
  build_product
  local file inputs=() counts started elapsed
  for file in /usr/share/common-licenses/*; do
    [[ -L $file ]] || inputs+=(--input "$file")
  done
  say "compiling apps/wordcount"
  build/bin/sakia check apps/wordcount

  say "build/bin/sakia run apps/wordcount ${inputs[*]:0:2} ..."
  started=$(date +%s%N)
  counts=$(build/bin/sakia run apps/wordcount "${inputs[@]}")
  elapsed=$((($(date +%s%N) - started) / 1000000))
  sort -s -k2,2nr <<<"$counts" | awk -v files=$((${#inputs[@]} / 2)) -v ms="$elapsed" '
    NR <= 10 { printf "%8d  %s\n", $2, $1 }
    { words += $2 }
    END { printf "%d words, %d distinct, in %d files: %d ms\n", words, NR, files, ms }'
}

# DuckDB judges the results of apps/nexmark. Debian 12 does not have it.
find_duckdb() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/sakia-dev/duckdb
  export SAKIA_DUCKDB_PYTHON=${SAKIA_DUCKDB_PYTHON:-$folder/bin/python}
  has "$SAKIA_DUCKDB_PYTHON" && return
  has micromamba ||
    fail "this needs DuckDB: set SAKIA_DUCKDB_PYTHON to a Python that has it, or put micromamba" \
      "on PATH, which fetches it"
  say "installing DuckDB into $folder"
  micromamba create --quiet --yes --prefix "$folder" --channel conda-forge 'python-duckdb=1.5'
}

run_tests() {
  install_packages "${develop_packages[@]}" chromium chromium-driver
  unpack_program promtool prometheus
  unpack_stores
  unpack_patroni
  unpack_redis
  find_duckdb
  configure release
  cmake --build --preset release --parallel "$(nproc)"
  configure sanitize
  # Many tests mostly wait, so the next build starts now, on the time that they leave. If it fails,
  # its repeat below says why.
  chrt --idle 0 ninja -C build-sanitize -j "$(nproc)" unit_tests >/dev/null &
  trap 'kill "$!" 2>/dev/null' EXIT
  ctest --preset release --parallel "$(nproc)" "$@"
  wait "$!" || true
  trap - EXIT
  cmake --build --preset sanitize --parallel "$(nproc)"
  ctest --preset sanitize --parallel "$(nproc)" "$@"
}

# Debian 12 has no ruff.
find_ruff() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/sakia-dev/ruff
  PATH=$PATH:$folder/bin
  has ruff && return
  has micromamba ||
    fail "lint needs ruff: put it on PATH (pipx install ruff), or micromamba, which fetches it"
  say "installing ruff into $folder"
  micromamba create --quiet --yes --prefix "$folder" --channel conda-forge 'ruff=0.16'
}

install_javascript_linters() {
  has npm || install_packages nodejs npm
  [[ node_modules/.package-lock.json -nt package-lock.json ]] && return
  say "installing ESLint, Prettier and TypeScript into node_modules"
  npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2
}

run_lint() {
  install_packages "${develop_packages[@]}" "${lint_packages[@]}"
  find_ruff
  install_javascript_linters
  # Installing it would remove the Boost that the build uses.
  [[ -d build/tools/libboost1.81-dev/usr ]] || unpack_packages libboost1.81-dev libboost1.81-dev
  configure sanitize
  python3 tools/lint.py "$@"
}

run_benchmarks() {
  install_packages "${develop_packages[@]}" dict-gcide time wrk libpcre2-8-0 python3-matplotlib
  unpack_program nginx nginx
  unpack_stores
  configure release
  cmake --build build --parallel "$(nproc)" --target "${product_targets[@]}" benchmarks
  /usr/bin/python3 bench/run.py "$@"
}

run_soak() {
  install_packages "${develop_packages[@]}"
  unpack_stores
  build_product
  PYTHONPATH=tests/support /usr/bin/python3 -B tests/server/cluster/soak.py "$@"
}

run_races() {
  install_packages "${develop_packages[@]}" clang-14 libclang-rt-14-dev llvm-14
  unpack_stores
  build_product
  configure races
  cmake --build build-races --parallel "$(nproc)" --target sakia-server actors_test
  /usr/bin/python3 -B tests/races/races.py "$@"
}

# What it finds goes to tests/fuzz/inputs, where the test `fuzz` runs it from then on.
run_fuzzers() {
  install_packages "${develop_packages[@]}" clang-14 libclang-rt-14-dev
  configure fuzz
  cmake --build build-fuzz --parallel "$(nproc)" --target fuzzer
  local inputs
  for inputs in tests/fuzz/inputs/*/; do
    say "fuzzing $inputs"
    mkdir -p "build-fuzz/$inputs"
    SAKIA_FUZZ=$(basename "$inputs") build-fuzz/bin/fuzzer -max_total_time="${1:-60}" -verbosity=0 \
      -print_final_stats=1 -timeout=10 -artifact_prefix="$inputs" "build-fuzz/$inputs" "$inputs"
  done
}

run_experiments() {
  install_packages python3-matplotlib time
  build_product
  PYTHONPATH=bench /usr/bin/python3 -m experiments "$@"
}

build_package() {
  install_packages "${build_packages[@]}" dpkg-dev file python3-pip python3-setuptools python3-wheel
  build_product
  (umask 022 && cpack --config build/CPackConfig.cmake)
  rm -rf build/dist
  mkdir build/dist
  mv build/package/*.deb build/dist
  # From a copy, since setuptools writes beside the sources.
  rm -rf build/wheel
  mkdir build/wheel
  cp -r sdk/python/pyproject.toml sdk/python/sakia LICENSE build/wheel
  /usr/bin/python3 -m pip wheel --quiet --no-index --no-deps --no-build-isolation \
    --wheel-dir build/dist build/wheel
  say "built" build/dist/*
}

case ${1-} in
  demo) run_demo ;;
  build) build_in_place ;;
  test) run_tests "${@:2}" ;;
  lint) run_lint "${@:2}" ;;
  bench) run_benchmarks "${@:2}" ;;
  soak) run_soak "${@:2}" ;;
  races) run_races "${@:2}" ;;
  fuzz) run_fuzzers "${@:2}" ;;
  experiments) run_experiments "${@:2}" ;;
  package) build_package ;;
  help | -h | --help) usage ;;
  *)
    usage >&2
    exit 2
    ;;
esac
