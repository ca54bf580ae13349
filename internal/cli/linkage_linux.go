package cli

import (
	"debug/elf"
	"slices"

	"github.com/sublet-sh/sublet/internal/server"
)

// checkLinkage takes back a pass for images if the program needs a dynamic loader. It
// runs in every sandbox as the guest, and would find only the image's libraries there.
func checkLinkage(findings []server.Finding, program string) {
	i := slices.IndexFunc(findings, func(f server.Finding) bool { return f.Check == "images" && f.Verdict == server.Passed })
	if i >= 0 && needsLoader(program) {
		findings[i] = server.Finding{
			Check: "images", Verdict: server.Limited, Detail: "no sandbox starts from a container image that lacks this machine's C library",
			Cause: "This sublet is dynamically linked, and it runs inside every sandbox.",
			Fix:   `Build it again with CGO_ENABLED=0, as "make build" does, and restart the server.`,
		}
	}
}

func needsLoader(program string) bool {
	file, err := elf.Open(program)
	if err != nil {
		return false
	}
	defer file.Close()
	return slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}
