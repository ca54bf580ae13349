package bwrap

import (
	"errors"
	"testing"

	"github.com/sublet-sh/sublet/internal/node/guestclient"
)

func TestServerIsNotTakenForTheGuestOfALaunchThatFailed(t *testing.T) {
	i := &Jail{folder: t.TempDir()}
	socket, err := guestclient.Listen(i.folder)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()

	if guest, err := i.findGuest(); !errors.Is(err, guestclient.ErrGone) {
		t.Errorf("got the guest %+v and the error %v, want none and %v", guest, err, guestclient.ErrGone)
	}
}
