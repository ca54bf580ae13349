# scripts/dist sets the variables. FILES is a folder with what goes into the archive.
name: sublet-gvisor
version: ${VERSION}
version_schema: none
arch: ${GOARCH}
section: admin
maintainer: The Sublet project <sublet@sublet.invalid>
license: Apache-2.0
description: |
  gVisor runtime for Sublet
  Gives a sandbox a kernel of its own, and snapshots with memory, with no KVM.

depends:
  - sublet (= ${VERSION})

contents:
  - {src: "${FILES}/sublet-gvisor", dst: /usr/bin/sublet-gvisor, expand: true}
  - {src: "${FILES}/THIRD_PARTY_LICENSES", dst: /usr/share/doc/sublet-gvisor/THIRD_PARTY_LICENSES, expand: true}
  - {src: LICENSE, dst: /usr/share/doc/sublet-gvisor/copyright}
umask: 0o022
