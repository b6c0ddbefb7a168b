# For nfpm. "make packages" fills .cache/packages/root and sets the variables.
name: kerf
version: ${VERSION}
release: ${RELEASE}
arch: ${ARCH}
section: admin
maintainer: The Kerf project
license: Apache-2.0
description: |
  PBS-compatible batch system for GPU clusters
  The server, the host daemon and PBS's commands. Installing it starts nothing.
contents:
  - {src: .cache/packages/root/usr/bin/*, dst: /usr/bin/}
  - {src: .cache/packages/root/usr/libexec/kerf, dst: /usr/libexec/kerf, type: tree}
  - {src: .cache/packages/root/usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {src: .cache/packages/root/usr/share/doc/kerf, dst: /usr/share/doc/kerf, type: tree}
  - {src: .cache/packages/root/usr/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: .cache/packages/root/usr/share/man/man7/*, dst: /usr/share/man/man7/}
  - {src: .cache/packages/root/usr/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
  - {src: .cache/packages/root/usr/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/}
  - {src: .cache/packages/root/usr/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/, packager: rpm}
  - {src: .cache/packages/root/usr/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {dst: /etc/kerf, type: dir}
  # These may hold a token.
  - {src: packaging/etc/*.env, dst: /etc/kerf/, type: config|noreplace, file_info: {mode: 0600}}
  - {src: packaging/etc/needrestart.conf, dst: /etc/needrestart/conf.d/kerf.conf, type: config|noreplace, packager: deb}
scripts:
  postinstall: packaging/scripts/postinstall
  preremove: packaging/scripts/preremove
  postremove: packaging/scripts/postremove
overrides:
  deb:
    depends: [libc6 (>= 2.28)]
    recommends: [python3]
    conflicts: [slurm-wlm-torque, gridengine-client, torque-client]
  rpm:
    depends: [glibc >= 2.28, /usr/bin/getent]
    recommends: [python3]
    conflicts: [slurm-torque, torque-client]
