package api

// An Isolation is what stands between a sandbox's programs and the host's kernel.
type Isolation string

// The kinds of isolation, from the weaker to the stronger.
const (
	// IsolationBubblewrap shares the host's kernel, and confines programs with namespaces and a seccomp filter.
	IsolationBubblewrap Isolation = "bubblewrap"
	// IsolationGVisor gives the sandbox a kernel of its own, which runs as an unprivileged program.
	IsolationGVisor Isolation = "gvisor"
)

// AtLeast returns the stronger of two kinds. An empty one counts as bubblewrap.
func (i Isolation) AtLeast(other Isolation) Isolation {
	if i == IsolationGVisor || other == IsolationGVisor {
		return IsolationGVisor
	}
	return IsolationBubblewrap
}
