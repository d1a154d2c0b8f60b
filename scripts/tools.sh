# shellcheck shell=bash
# Finds or installs the programs of a test control plane. Source it, then call
# `provide_tools`; on success they are all on PATH.

tools_dir="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.tools"

# Prints the conda-forge package that holds a program.
package_for() {
    case $1 in
        kube-* | kubelet) echo kubernetes-server=1.34 ;;
        kubectl) echo kubernetes-client=1.34 ;;
        etcdctl) echo etcd ;;
        helm) echo kubernetes-helm ;;
        *) echo "$1" ;;
    esac
}

# Prints those of the named programs that can't be found, one to a line.
missing_tools() {
    local program path
    for program in "$@"; do
        path=$program
        [[ $program == coredns ]] && path=${COREDNS:-coredns}
        command -v "$path" >/dev/null || echo "$program"
    done
}

# Installs conda-forge packages into .tools/.
install_packages() {
    local installer verb=create
    [[ -d $tools_dir/conda-meta ]] && verb=install
    for installer in micromamba mamba conda; do
        command -v "$installer" >/dev/null || continue
        echo "Installing $* into $tools_dir with $installer" >&2
        "$installer" "$verb" --yes --quiet --prefix "$tools_dir" \
            --override-channels --channel conda-forge "$@" >&2
        return
    done
    echo "Can't install $*: found none of micromamba, mamba and conda." >&2
    return 1
}

# provide_tools [PROGRAM...]: with no arguments, a control plane and CoreDNS.
# Looks on PATH, then in KUBEBUILDER_ASSETS, then in .tools/, and installs the rest.
provide_tools() {
    (($#)) || set -- etcd kube-apiserver kube-controller-manager kubectl coredns
    export PATH="$PATH${KUBEBUILDER_ASSETS:+:$KUBEBUILDER_ASSETS}:$tools_dir/bin"

    if [[ -n ${COREDNS:-} ]] && ! command -v "$COREDNS" >/dev/null; then
        echo "COREDNS is $COREDNS, which is not a program. Correct it or unset it." >&2
        return 1
    fi

    local program package packages=()
    for program in $(missing_tools "$@"); do
        package=$(package_for "$program")
        [[ " ${packages[*]-} " == *" $package "* ]] || packages+=("$package")
    done
    ((${#packages[@]})) || return 0
    install_packages "${packages[@]}" && [[ -z $(missing_tools "$@") ]]
}

# What a node needs beside Kubernetes. Debian's packages are only unpacked, so that no service
# starts. It sets CNI_PLUGINS and BUSYBOX.
provide_node_tools() {
    local debian=$tools_dir/debian package
    export CNI_PLUGINS=$tools_dir/lib/cni PATH="$debian/usr/bin:$PATH"
    [[ -x $CNI_PLUGINS/ptp && -x $tools_dir/bin/runc ]] || install_packages cni-plugins runc || return
    if [[ ! -x $debian/usr/bin/containerd ]]; then
        mkdir -p "$debian"
        (cd "$debian" && apt-get -qq -o APT::Sandbox::User=root download busybox-static containerd) || return
        for package in "$debian"/*.deb; do
            dpkg --extract "$package" "$debian" && rm "$package"
        done
    fi
    BUSYBOX=$(find "$debian" -type f -path '*/bin/busybox')
    export BUSYBOX
}
