package wire

// Version is the protocol's version, which the guest states in its greeting.
const Version = 1
