// Package seccomp builds the filters of system calls that confine a sandbox.
package seccomp

import (
	"encoding/binary"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Filter returns the filter for every process of a sandbox, in the form that the kernel loads.
func Filter() ([]byte, error) { return assemble(policy()) }

// SetIDFilter returns the further filter for the commands of a sandbox that writes to a folder of the host.
func SetIDFilter() ([]byte, error) { return assemble(setIDPolicy()) }

// SetIDFilterForGVisor is [SetIDFilter] for gVisor's own processes. It allows openat2, with which the gofer finds
// folders. gVisor's filter keeps that call from the kernel, which is what a sandbox's programs talk to.
func SetIDFilterForGVisor() ([]byte, error) {
	return assemble(slices.DeleteFunc(setIDPolicy(), func(r rule) bool { return r.call == unix.SYS_OPENAT2 }))
}

// Offsets in struct seccomp_data. An argument's low half comes first on both of our architectures.
const (
	callOffset         = 0
	architectureOffset = 4
	argumentsOffset    = 16
)

var loadCall = bpf.LoadAbsolute{Off: callOffset, Size: 4}

// loadArgument loads the low half of an argument. The kernel ignores the high half of an int.
func loadArgument(index int) bpf.Instruction {
	return bpf.LoadAbsolute{Off: uint32(argumentsOffset + 8*index), Size: 4}
}

func refuse(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// assemble returns rules in the form that the kernel loads.
func assemble(rules []rule) ([]byte, error) {
	raw, err := bpf.Assemble(compile(rules))
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.NativeEndian, raw)
}

// compile turns rules into a program. The first that matches decides.
func compile(rules []rule) []bpf.Instruction {
	program := []bpf.Instruction{
		// Another architecture numbers its calls differently, so no rule would hold.
		bpf.LoadAbsolute{Off: architectureOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: nativeArchitecture, SkipTrue: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
		// This also covers x32, whose calls have a high bit set.
		loadCall,
		bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: newestCall, SkipFalse: 1},
		refuse(unix.ENOSYS),
	}
	for _, r := range rules {
		verdict := r.verdict()
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: r.call, SkipFalse: uint8(len(verdict))})
		program = append(program, verdict...)
	}
	return append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW})
}

// verdict returns instructions that refuse the rule's call, or go on to the next rule.
func (r rule) verdict() []bpf.Instruction {
	if r.exceptSockets != nil {
		return r.socketVerdict()
	}
	if r.anyBit == 0 && r.oneOf == nil && r.noneOf == nil {
		return []bpf.Instruction{refuse(r.errno)}
	}
	verdict := []bpf.Instruction{loadArgument(r.argument)}
	if r.anyBit != 0 {
		verdict = append(verdict, bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: r.anyBit, SkipFalse: 1}, refuse(r.errno))
	}
	for _, value := range r.oneOf {
		verdict = append(verdict, bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipFalse: 1}, refuse(r.errno))
	}
	for i, value := range r.noneOf {
		verdict = append(verdict, bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: uint8(len(r.noneOf) - i)})
	}
	if r.noneOf != nil {
		verdict = append(verdict, refuse(r.errno))
	}
	return append(verdict, loadCall)
}

// socketVerdict tries each kind in turn. It is built from its end, since every jump goes forward.
func (r rule) socketVerdict() []bpf.Instruction {
	withoutFlags := bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: ^uint32(unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK)}
	verdict := []bpf.Instruction{refuse(r.errno)}
	for _, kind := range r.exceptSockets {
		test := []bpf.Instruction{bpf.Jump{Skip: uint32(len(verdict))}} // past the refusal
		test = slices.Concat([]bpf.Instruction{loadArgument(2)}, ifOneOf(kind.protocols, test))
		test = slices.Concat([]bpf.Instruction{loadArgument(1), withoutFlags}, ifOneOf(kind.types, test))
		verdict = slices.Concat([]bpf.Instruction{loadArgument(0)}, ifOneOf([]uint32{kind.family}, test), verdict)
	}
	return append(verdict, loadCall)
}

// ifOneOf returns instructions that run body if what was loaded is one of the values, and otherwise skip it.
func ifOneOf(values []uint32, body []bpf.Instruction) (test []bpf.Instruction) {
	for i, value := range values {
		jump := bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: uint8(len(values) - 1 - i)}
		if i == len(values)-1 {
			jump.SkipFalse = uint8(len(body))
		}
		test = append(test, jump)
	}
	return append(test, body...)
}
