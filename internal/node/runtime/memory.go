package runtime

import "context"

// A Pauser is an instance with a kernel of its own, whose memory can be saved.
type Pauser interface {
	// Pause stops everything in the sandbox, the guest too, until the result is closed or this server dies.
	Pause(context.Context) (Paused, error)
}

// Paused is a sandbox that stands still.
type Paused interface {
	// Save writes an image of at most maxBytes. It syncs nothing.
	Save(ctx context.Context, to MemoryImage, maxBytes int64) error
	Close() error
}

// A MemoryImage is the processes of a sandbox, with their memory and all the state of their kernel.
// It has none of the sandbox's files, and needs them as they were.
type MemoryImage struct {
	Folder string
	// Key encrypts it, and is for this image alone.
	Key []byte
}

// A MemoryError says, in words for the sandbox's user, why an image cannot be saved or restored.
type MemoryError struct{ Why string }

func (e *MemoryError) Error() string { return e.Why }
