#!/usr/bin/env bash
# Installs the editors that tests/editors drives, each in a folder of its own under $1.
set -euo pipefail
home=${1:?usage: install.sh FOLDER}

for package in nvim=0.11 nvim=0.12 emacs=30.2 code-server=4.114; do
    prefix=$home/${package/=/-}
    [[ -e $prefix/.complete ]] && continue
    if ! command -v micromamba >/dev/null; then
        echo "The editor tests install $package from conda-forge with micromamba, which is not on PATH." >&2
        echo "Install micromamba (for example with 'brew install micromamba'), then run this again." >&2
        exit 1
    fi
    echo "Installing $package in $prefix"
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$package"
    touch "$prefix/.complete"
done

# Neither conda-forge nor Debian has nvim-dap or dape. Their tests skip until a checkout of each is in $home.
for client in mfussenegger/nvim-dap svaante/dape; do
    [[ -e $home/${client#*/} ]] ||
        echo "To test debugging with ${client#*/}, clone $client from GitHub into $home/${client#*/}."
done

if ! command -v chromium >/dev/null; then
    if [[ $EUID != 0 ]] || ! command -v apt-get >/dev/null; then
        echo "The VS Code tests need 'chromium' on PATH. On Debian: sudo apt-get install chromium" >&2
        exit 1
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -qq --yes \
        --no-install-recommends chromium fonts-dejavu-core
fi
