package seccomp

import "golang.org/x/sys/unix"

const nativeArchitecture = unix.AUDIT_ARCH_AARCH64

var forbiddenOnThisArchitecture []uint32

var modesOnThisArchitecture map[uint32]int
