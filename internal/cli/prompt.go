package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/sublet-sh/sublet/api"
)

// readValue reads a secret's value from stdin, with a prompt and no echo if that is a terminal.
func readValue(name string) ([]byte, error) {
	stdin := int(os.Stdin.Fd())
	if !term.IsTerminal(stdin) {
		return readAtMost(os.Stdin, api.MaxSecretBytes, "the value")
	}
	fmt.Fprintf(os.Stderr, "Value of %s (one line, not shown): ", name)
	defer fmt.Fprintln(os.Stderr)
	defer restoreOnInterrupt(stdin)()
	value, err := term.ReadPassword(stdin)
	// The rest of a paste would go to the shell, and its history.
	if discardTyped(stdin) {
		return nil, errors.New("more than one line was pasted, and nothing was stored; pipe in a value of several lines")
	}
	if len(value) >= terminalLineBytes {
		return nil, errors.New("the value is too long for a prompt, and nothing was stored; pipe it in")
	}
	return value, err
}

// restoreOnInterrupt keeps Ctrl-C from leaving a terminal with no echo, until stop is called.
func restoreOnInterrupt(terminal int) (stop func()) {
	before, err := term.GetState(terminal)
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	go func() {
		if <-interrupts; err == nil {
			_ = term.Restore(terminal, before)
		}
		os.Exit(statusSignal + int(unix.SIGINT))
	}()
	return func() { signal.Stop(interrupts) }
}
