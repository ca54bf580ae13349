package rootfs

import (
	"os"
	"testing"

	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestIDMapsDoNotPileUp(t *testing.T) {
	testenv.NeedRoot(t)
	m, err := NewMounter(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	owner, _ := ids.ParseRange("ids_100000_0")
	open := func(user int) *os.File {
		mapping := owner.Trading(1000, user).Mapping()
		namespace, err := m.idMap(mapping, mapping)
		if err != nil {
			t.Fatal(err)
		}
		return namespace
	}
	first := open(1)
	defer first.Close()
	for user := range maxIDMaps + 10 {
		open(2000 + user).Close()
	}
	if _, err := first.Stat(); err != nil || len(m.idMaps) > maxIDMaps {
		t.Errorf("%d are kept, and the one in use says %v", len(m.idMaps), err)
	}
}
