// Sublet-guest is the first process and the sudo of every sandbox. It starts faster and takes less memory
// than sublet, which can do the same. It is never installed: scripts/build embeds it in sublet.
package main

import (
	"fmt"
	"os"

	_ "github.com/sublet-sh/sublet/cmd/sublet/inside" // which returns only outside a sandbox
)

func main() {
	fmt.Fprintln(os.Stderr, "sublet-guest runs only inside a sandbox; use sublet")
	os.Exit(2)
}
