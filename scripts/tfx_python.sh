#!/usr/bin/env bash
# Make an empty Python environment that TFX's wheels can run in: tfx_python.sh FOLDER UV
set -euo pipefail
case "$1" in /*) folder=$1 ;; *) folder=$PWD/$1 ;; esac
uv=$2

glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null | cut -d' ' -f2 || true)
if [ -z "$glibc" ] || printf '2.39\n%s\n' "$glibc" | sort --check=quiet --version-sort; then
    exec "$uv" venv --quiet --python 3.11 "$folder"
fi

if ! command -v micromamba >/dev/null; then
    echo "TFX needs glibc 2.39 or later, and this system has $glibc." >&2
    echo "  Install micromamba, with which one interpreter gets a newer glibc of its own," >&2
    echo "  or use Ubuntu 24.04, Debian 13 or later." >&2
    exit 1
fi
micromamba create --quiet --yes --prefix "$folder" --channel conda-forge \
    python=3.11 sysroot_linux-64=2.39 libstdcxx patchelf
lib=$folder/x86_64-conda-linux-gnu/sysroot/lib64
python=$folder/bin/python3.11
# Patched as a copy, because the original is a hard link into micromamba's cache. It loads the new
# libstdc++ itself, or the first wheel to need one could bring in the system's older one.
if ! "$folder/bin/patchelf" --set-interpreter "$lib/ld-linux-x86-64.so.2" --force-rpath \
    --set-rpath "$lib:$folder/lib" --output "$python.new" "$python" ||
    ! "$folder/bin/patchelf" --add-needed libstdc++.so.6 "$python.new"; then
    rm "$python"  # Or make would take the environment for finished.
    exit 1
fi
chmod +x "$python.new"
mv "$python.new" "$python"
