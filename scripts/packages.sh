# shellcheck shell=bash
# What the other scripts need from the system, and how they get it: from apt where that is
# possible, else from the conda environment in environment.yml. Source it from the top folder.

declare -A packages=(
  [build]="g++ cmake ninja-build pkg-config catch2 boost libcli11-dev libfmt-dev libsodium-dev
    libyaml-cpp-dev nlohmann-json3-dev rapidjson-dev zlib1g-dev"
  [python]="python3-dev python3-venv"
  [test]="python3-pytest openssh-client openssh-server man-db bash-completion zsh"
  [cluster]="iproute2 nftables tcsh fish munge slurm-client slurmctld slurmd openmpi-bin mpich
    libmpich-dev libopenmpi-dev"
  [lint]="git clang-format-22 clang-tidy-22 shellcheck libmpich-dev"
  [fuzz]="clang-22 libclang-rt-22-dev"
  [bench]="gnuplot-nox time"
  [release]="debootstrap"
  [ci]="ccache"
)

# The tests start daemons of their own, so installing these must not start the system's.
declare -A services=(
  [openssh-server]="ssh.service ssh.socket"
  [munge]=munge.service
  [slurmctld]=slurmctld.service
  [slurmd]=slurmd.service
)

conda_prefix=$PWD/.cache/conda
may_install=true

say() { printf '%s\n' "$*" >&2; }

fail() {
  say "${0##*/}: $*"
  exit 1
}

# Prints the comment at the top of the running script, and exits with the given status.
usage() {
  sed -n '2,/^[^#]/s/^# \?//p' "scripts/${0##*/}"
  exit "$1"
}

is_installed() { [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>&1) == installed ]]; }

is_available() { apt-cache policy "$1" | grep 'Candidate: [0-9]' >/dev/null; }

# Boost must be 1.81 or later. Debian 12's default is older, but it has 1.81 beside it.
boost_package() {
  local default
  default=$(apt-cache policy libboost-dev 2>/dev/null | sed -n 's/ *Candidate: \([0-9]\)/\1/p')
  if [[ -n $default ]] && dpkg --compare-versions "$default" ge 1.81; then
    echo libboost-dev
  else
    echo libboost1.81-dev
  fi
}

missing_packages() {
  local group package
  for group; do
    for package in ${packages[$group]}; do
      [[ $package != boost ]] || package=$(boost_package)
      is_installed "$package" || echo "$package"
    done
  done
}

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

can_use_apt() {
  command -v apt-get >/dev/null || return
  ((EUID == 0)) || [[ " $(id -nG) " == *" sudo "* ]] || sudo -n true 2>/dev/null
}

keep_service_off() {
  local unit
  for unit in ${services[$1]-}; do
    say "Masking $unit, which the tests do not use. To undo: systemctl unmask $unit"
    as_root mkdir -p /etc/systemd/system
    as_root ln -sf /dev/null "/etc/systemd/system/$unit"
  done
  if [[ $1 == openssh-server && ! -d /run/systemd/system ]]; then
    say "Creating /etc/ssh/sshd_not_to_be_run, which does the same without systemd."
    as_root install -D -m 644 /dev/null /etc/ssh/sshd_not_to_be_run
  fi
}

# Returns false, having installed nothing, if this release lacks one of the packages.
install_with_apt() {
  local missing package
  as_root apt-get update -qq || say "Going on with the package lists at hand."
  mapfile -t missing < <(missing_packages "$@")
  for package in "${missing[@]}"; do
    is_available "$package" || { say "apt has no $package on this release." && return 1; }
  done
  say "Installing with apt: ${missing[*]}"
  for package in "${missing[@]}"; do keep_service_off "$package"; done
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" || fail "apt-get failed"
}

find_conda() { type -P micromamba || type -P mamba || type -P conda; }

# create_conda_environment FILE PREFIX
create_conda_environment() {
  local conda
  conda=$(find_conda) || fail "$1 needs micromamba or conda; install one"
  rm -rf "$2"
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$conda" env create --quiet --prefix "$2" --file "$1"
}

# update_conda_environment FILE PREFIX
update_conda_environment() {
  ! cmp -s "$1" "$2/environment.yml" || return 0
  $may_install || fail "$2 is older than $1"
  say "Installing $1 into $2"
  create_conda_environment "$1" "$2"
  cp "$1" "$2/environment.yml"
}

build_with() { export PATH=$1/bin:$PATH CMAKE_PREFIX_PATH=$1 CC=gcc CXX=g++; }

# Makes the programs and libraries of the given groups available.
provide() {
  local missing=()
  if [[ ! -d $conda_prefix ]]; then
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]} > 0)) || return 0
    $may_install || fail "missing packages: ${missing[*]}"
    say "Missing packages: ${missing[*]}"
    if can_use_apt && install_with_apt "$@"; then return; fi
    [[ -n $(find_conda) ]] || fail "install micromamba or conda, or have root install: ${missing[*]}"
  fi
  update_conda_environment environment.yml "$conda_prefix"
  build_with "$conda_prefix"
}

# The same for the groups that environment.yml has nothing of.
provide_with_apt() {
  local missing
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0
  can_use_apt && install_with_apt "$@" && return
  say "Going on, though these may be missing: ${missing[*]}"
}

# Reads the options of scripts/build, which the scripts that call it share. Sets `build_dir`,
# `build_options` to pass on, and `arguments` to the words that are left.
# shellcheck disable=SC2034
read_build_options() {
  preset=default
  build_options=()
  arguments=()
  while (($# > 0)); do
    case $1 in
      -h | --help) usage 0 ;;
      --no-install) may_install=false build_options+=("$1") ;;
      --preset) preset=${2:?needs a name} build_options+=("$1" "$2") && shift ;;
      *) arguments+=("$1") ;;
    esac
    shift
  done
  build_dir=$PWD/build
  [[ $preset == default ]] || build_dir+=-$preset
}
