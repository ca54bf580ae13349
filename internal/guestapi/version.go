package guestapi

const (
	// Version is the protocol's version, which the guest states in its greeting. It only rises: raise it in each
	// release whose guest takes a new request or field, so that a server can tell with >= what a guest can do.
	Version = 6
	// OldestVersion is that of the oldest guests that this server takes over. Users must end all older
	// sandboxes before they upgrade, so raise it only with an upgrade step in the changelog.
	OldestVersion = 1
)
