package guestapi

import "syscall"

// SudoSocket is where a guest takes calls of sudo.
// The name is abstract, and so private to the sandbox's network namespace.
const SudoSocket = "@sublet-sudo"

// A Sudo asks the guest to run a command as another user. It comes with the
// command's first three descriptors. Signals follow, and the answer is a [SudoEnd].
//
// Its text is bytes, since JSON would alter what is not UTF-8.
type Sudo struct {
	// Argv is empty for an interactive shell.
	Argv  [][]byte `json:"argv,omitempty"`
	User  string   `json:"user"`
	Group string   `json:"group,omitempty"`
	// Cwd is empty for the user's home.
	Cwd []byte `json:"cwd,omitempty"`
	// Env goes on top of the sandbox's variables, each as NAME=VALUE.
	Env [][]byte `json:"env,omitempty"`
	// Umask is the caller's.
	Umask int `json:"umask,omitempty"`
	// Shell has a shell run Argv, and Login makes it a login shell.
	Shell bool `json:"shell,omitempty"`
	Login bool `json:"login,omitempty"`
	// Terminal says that stdin is a new terminal, for the command to control.
	Terminal bool `json:"terminal,omitempty"`
}

// A SudoEnd says how a command of sudo's has ended.
type SudoEnd struct {
	Status syscall.WaitStatus `json:"status"`
	// Complaint says why it did not run.
	Complaint string `json:"complaint,omitempty"`
}
