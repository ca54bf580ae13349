package store

import (
	"slices"
	"sync"
	"time"
)

// arrears are the writes that have failed and must still be made, as after a full disk or an outage.
type arrears struct {
	paying sync.Mutex // held while they are tried
	owing  sync.Mutex
	owed   []func() error
	closed bool
}

// Insist calls write and returns its error. If there is one, it goes on trying until the store is closed.
func (a *arrears) Insist(write func() error) error {
	err := write()
	if err != nil {
		a.owe(write)
	}
	return err
}

func (a *arrears) owe(writes ...func() error) {
	a.owing.Lock()
	defer a.owing.Unlock()
	if a.owed == nil && len(writes) > 0 {
		time.AfterFunc(time.Second, a.PayArrears)
	}
	a.owed = append(a.owed, writes...)
}

// Owed returns how many writes wait to be tried again.
func (a *arrears) Owed() int {
	a.owing.Lock()
	defer a.owing.Unlock()
	return len(a.owed)
}

// PayArrears returns when each write that is owed has been tried once more.
func (a *arrears) PayArrears() {
	a.paying.Lock()
	defer a.paying.Unlock()
	a.owing.Lock()
	writes, closed := a.owed, a.closed
	a.owed = nil
	a.owing.Unlock()
	if !closed {
		a.owe(slices.DeleteFunc(writes, func(write func() error) bool { return write() == nil })...)
	}
}

// giveUp leaves the rest to a later server, which has the logs.
func (a *arrears) giveUp() {
	a.owing.Lock()
	defer a.owing.Unlock()
	a.closed = true
}
