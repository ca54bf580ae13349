package inside

import (
	"os"
	"path"

	"github.com/sublet-sh/sublet/internal/guest"
	"github.com/sublet-sh/sublet/internal/guest/sudo"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// init does not return if the binary was started as a sandbox's first process or its sudo.
func init() {
	switch {
	case os.Args[0] == guestapi.GuestPath:
		guest.Main()
	case path.Base(os.Args[0]) == path.Base(guestapi.SudoPath):
		sudo.Main()
	}
}
