package jail

import (
	"errors"
	"os"
	"testing"
)

func TestServerIsNotTakenForTheGuestOfALaunchThatFailed(t *testing.T) {
	l := &Launcher{folder: t.TempDir()}
	j := l.jail("failed")
	var err error
	l.folderFile, err = os.Open(l.folder)
	if err := errors.Join(err, os.Mkdir(j.Path(""), 0o700)); err != nil {
		t.Fatal(err)
	}
	defer l.folderFile.Close()
	socket, err := j.listen()
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()

	if err := j.findGuest(); !errors.Is(err, ErrGone) {
		t.Errorf("got the guest %d and the error %v, want none and %v", j.guestPID, err, ErrGone)
	}
}
