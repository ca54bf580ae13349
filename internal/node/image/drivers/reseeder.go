package drivers

import (
	"debug/elf"
	"encoding/binary"
	"runtime"
	"unsafe"
)

// ReseederPath is where [Reseeder] lies among the files.
const ReseederPath = "node/reseed-openssl.so"

const reseedingFunction = "RAND_poll"

// A library is a whole ELF file, which is loaded as one segment.
type library struct {
	Header      elf.Header64
	Segments    [3]elf.Prog64
	Dynamic     [11]elf.Dyn64
	Symbols     [2]elf.Sym64
	Relocation  elf.Rela64
	Initializer uint64
	// Hash has the numbers of buckets and of symbols, and then an empty entry for each.
	Hash  [5]uint32
	Names [len(reseedingFunction) + 2]byte
}

// Reseeder returns a shared library that reseeds the OpenSSL of the process that loads it, for which Node.js has no
// function. It has no code: it only names OpenSSL's own function as its initializer.
func Reseeder() []byte {
	machine, address := elf.EM_X86_64, uint32(elf.R_X86_64_64)
	if runtime.GOARCH == "arm64" {
		machine, address = elf.EM_AARCH64, uint32(elf.R_AARCH64_ABS64)
	}
	var l library
	l.Header = elf.Header64{
		Type: uint16(elf.ET_DYN), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
		Ehsize: uint16(unsafe.Sizeof(l.Header)), Phoff: uint64(unsafe.Offsetof(l.Segments)),
		Phentsize: uint16(unsafe.Sizeof(l.Segments[0])), Phnum: uint16(len(l.Segments)),
	}
	copy(l.Header.Ident[:], append([]byte(elf.ELFMAG), byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)))
	segment := func(kind elf.ProgType, at, size uintptr, alignment uint64) elf.Prog64 {
		return elf.Prog64{
			Type: uint32(kind), Flags: uint32(elf.PF_R | elf.PF_W), Align: alignment,
			Off: uint64(at), Vaddr: uint64(at), Filesz: uint64(size), Memsz: uint64(size),
		}
	}
	const largestPage = 64 << 10
	l.Segments = [...]elf.Prog64{
		segment(elf.PT_LOAD, 0, uintptr(binary.Size(l)), largestPage),
		segment(elf.PT_DYNAMIC, unsafe.Offsetof(l.Dynamic), unsafe.Sizeof(l.Dynamic), 8),
		segment(elf.PT_GNU_STACK, 0, 0, 0), // without it, the loader would make the stack executable
	}
	entry := func(tag elf.DynTag, value uintptr) elf.Dyn64 { return elf.Dyn64{Tag: int64(tag), Val: uint64(value)} }
	l.Dynamic = [...]elf.Dyn64{
		entry(elf.DT_HASH, unsafe.Offsetof(l.Hash)),
		entry(elf.DT_STRTAB, unsafe.Offsetof(l.Names)), entry(elf.DT_STRSZ, unsafe.Sizeof(l.Names)),
		entry(elf.DT_SYMTAB, unsafe.Offsetof(l.Symbols)), entry(elf.DT_SYMENT, elf.Sym64Size),
		entry(elf.DT_RELA, unsafe.Offsetof(l.Relocation)), //nolint:misspell // its name in ELF
		entry(elf.DT_RELASZ, unsafe.Sizeof(l.Relocation)), entry(elf.DT_RELAENT, unsafe.Sizeof(l.Relocation)),
		entry(elf.DT_INIT_ARRAY, unsafe.Offsetof(l.Initializer)), entry(elf.DT_INIT_ARRAYSZ, unsafe.Sizeof(l.Initializer)),
		entry(elf.DT_NULL, 0),
	}
	// The first symbol and the first name are empty in every such file.
	l.Symbols[1] = elf.Sym64{Name: 1, Info: elf.ST_INFO(elf.STB_GLOBAL, elf.STT_FUNC)}
	copy(l.Names[1:], reseedingFunction)
	l.Relocation = elf.Rela64{Off: uint64(unsafe.Offsetof(l.Initializer)), Info: elf.R_INFO(1, address)}
	l.Hash = [5]uint32{1, uint32(len(l.Symbols))}
	content, _ := binary.Append(nil, binary.LittleEndian, l) // all its fields have a fixed size
	return content
}
