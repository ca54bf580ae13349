// Sublet-transpile compiles cells in a sandbox. It is never installed: scripts/build embeds it in sublet.
package main

import "github.com/sublet-sh/sublet/internal/transpiler"

func main() {
	transpiler.Main()
}
