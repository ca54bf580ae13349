# scripts/dist sets the variables. FILES is a folder with what goes into the archive.
name: sublet
version: ${VERSION}
version_schema: none
arch: ${GOARCH}
section: admin
maintainer: The Sublet project <sublet@sublet.invalid>
license: Apache-2.0
description: |
  sandbox service for AI agents
  An agent rents a sandbox and runs commands and background processes in it,
  or runs one-off jobs that use secrets it never sees, over MCP or REST.

depends:
  - bubblewrap (>= 0.4.1)
recommends:
  - ca-certificates # to pull images, and for keys that stay outside
  - e2fsprogs # for a hard limit on scratch space
  - git (>= 1:2.31) # for drafts
  - uidmap # for images and sudo under an ordinary user's own server

contents:
  - {src: "${FILES}/sublet", dst: /usr/bin/sublet, expand: true}
  - {src: deploy/sublet.service, dst: /usr/lib/systemd/system/sublet.service}
  - {src: deploy/sublet.env, dst: /etc/default/sublet, type: config, file_info: {mode: 0600}}
  - {src: deploy/apparmor-profile, dst: /usr/share/sublet/apparmor-profile}
  - {src: "${FILES}/completions/sublet.bash", dst: /usr/share/bash-completion/completions/sublet, expand: true}
  - {src: "${FILES}/completions/sublet.zsh", dst: /usr/share/zsh/vendor-completions/_sublet, expand: true}
  - {src: "${FILES}/completions/sublet.fish", dst: /usr/share/fish/vendor_completions.d/sublet.fish, expand: true}
  - {src: "${FILES}/THIRD_PARTY_LICENSES", dst: /usr/share/doc/sublet/THIRD_PARTY_LICENSES, expand: true}
  - {src: LICENSE, dst: /usr/share/doc/sublet/copyright}
  - {src: README.md, dst: /usr/share/doc/sublet/README.md}
  - {src: CONTRIBUTING.md, dst: /usr/share/doc/sublet/CONTRIBUTING.md}
  - {src: docs, dst: /usr/share/doc/sublet/docs}
umask: 0o022

scripts:
  postinstall: deploy/deb/postinst
  preremove: deploy/deb/prerm
  postremove: deploy/deb/postrm

deb:
  triggers:
    interest_noawait:
      - /usr/bin/bwrap # of which postinst keeps a copy
