package jail

import (
	"encoding/binary"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data. An argument's low half comes first on both of our architectures.
const (
	callOffset         = 0
	architectureOffset = 4
	argumentsOffset    = 16
)

var allow = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}

func refuse(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// assembleFilter returns the policy in the form that bubblewrap loads.
func assembleFilter() ([]byte, error) {
	raw, err := bpf.Assemble(compile(policy()))
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.NativeEndian, raw)
}

// compile turns rules, at most one for each call, into a program.
func compile(rules []rule) []bpf.Instruction {
	program := []bpf.Instruction{
		// Another architecture numbers its calls differently, so no rule would hold.
		bpf.LoadAbsolute{Off: architectureOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: nativeArchitecture, SkipTrue: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
		// This also covers x32, whose calls have a high bit set.
		bpf.LoadAbsolute{Off: callOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: newestCall, SkipFalse: 1},
		refuse(unix.ENOSYS),
	}
	for _, r := range rules {
		verdict := r.verdict()
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: r.call, SkipFalse: uint8(len(verdict))})
		program = append(program, verdict...)
	}
	return append(program, allow)
}

// verdict returns instructions that decide on the rule's call. Every path through them returns.
func (r rule) verdict() []bpf.Instruction {
	condition, values := bpf.JumpEqual, r.oneOf
	onMatch, otherwise := refuse(r.errno), bpf.Instruction(allow)
	switch {
	case r.anyBit != 0:
		condition, values = bpf.JumpBitsSet, []uint32{r.anyBit}
	case r.noneOf != nil:
		values, onMatch, otherwise = r.noneOf, otherwise, onMatch
	case r.oneOf == nil:
		return []bpf.Instruction{onMatch}
	}
	verdict := []bpf.Instruction{bpf.LoadAbsolute{Off: uint32(argumentsOffset + 8*r.argument), Size: 4}}
	for _, value := range values {
		verdict = append(verdict, bpf.JumpIf{Cond: condition, Val: value, SkipFalse: 1}, onMatch)
	}
	return append(verdict, otherwise)
}
