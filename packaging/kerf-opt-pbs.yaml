name: kerf-opt-pbs
version: ${VERSION}
release: ${RELEASE}
arch: ${ARCH}
section: admin
maintainer: The Kerf project
license: Apache-2.0
description: |
  Kerf's commands where PBS has them
  /opt/pbs/bin and /etc/pbs.conf, for scripts that name those.
depends: [kerf]
conflicts: [openpbs-server, openpbs-execution, openpbs-client, pbspro-server, pbspro-execution, pbspro-client]
contents:
  - {src: .cache/packages/root/opt/pbs, dst: /opt/pbs, type: tree}
  - {src: packaging/etc/pbs.conf, dst: /etc/pbs.conf, type: config|noreplace}
