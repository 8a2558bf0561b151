#!/bin/sh
# Usage: find_python.sh [VERSION]
# Prints the path of a Python interpreter of VERSION. Without VERSION, that is the interpreter of a sourced ROS, or else
# the version in .python-version.

# Prints the first interpreter named $1 on PATH for which the statement $2 succeeds, and exits.
# A pyenv shim runs only when its version is selected, hence PYENV_VERSION.
search_path() {
    IFS=:
    for directory in $PATH; do
        [ -x "$directory/$1" ] &&
            PYENV_VERSION=${version:-$PYENV_VERSION} "$directory/$1" -c "import sys; $2; print(sys.executable)" 2>/dev/null &&
            exit
    done
    unset IFS
}

version=$1
if [ -z "$version" ] && [ -n "$ROS_DISTRO" ]; then
    PATH=$PATH:/usr/bin
    for name in python3 python3.14 python3.13 python3.12; do
        search_path "$name" "import rclpy.node"  # its extension module loads only in the version that it was built for
    done
    echo "No Python on PATH can import rclpy of ROS $ROS_DISTRO: install ros-$ROS_DISTRO-rclpy, or use a shell without ROS" >&2
    exit 1
fi

version=${version:-$(cat "$(dirname "$0")/../.python-version")}
search_path "python$version" "assert sys.version.startswith('$version.')"
if command -v uv >/dev/null; then
    uv python find --system "$version" 2>/dev/null && exit
    uv python install --quiet "$version" 2>/dev/null && uv python find --system "$version" && exit
fi
echo "Python $version was not found: install python$version with its venv module and headers, or install uv" >&2
exit 1
