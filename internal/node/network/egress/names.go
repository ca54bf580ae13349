package egress

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"strings"
	"sync"
)

// maxNames is how many names a sandbox can resolve in its life.
const maxNames = 0xffff

// standIns are the addresses that stand for names.
var standIns = netip.MustParsePrefix("198.19.0.0/16")

// names gives each name that a sandbox resolves an address, for good. Programs
// keep addresses, so a later server must know them too: line n of a file has the name of the nth.
type names struct {
	file string

	mu      sync.Mutex
	list    []string
	numbers map[string]int
	size    int64 // of the file's whole lines
}

func loadNames(file string) (*names, error) {
	content, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	content = content[:bytes.LastIndexByte(content, '\n')+1]
	n := &names{file: file, list: strings.Fields(string(content)), numbers: map[string]int{}, size: int64(len(content))}
	for i, name := range n.list {
		n.numbers[name] = i + 1
	}
	return n, nil
}

func (n *names) has(name string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.numbers[name] != 0
}

func (n *names) address(name string) (netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.numbers[name] == 0 {
		if err := n.add(name); err != nil {
			return netip.Addr{}, err
		}
	}
	address := standIns.Addr().As4()
	binary.BigEndian.PutUint16(address[2:], uint16(n.numbers[name]))
	return netip.AddrFrom4(address), nil
}

func (n *names) add(name string) error {
	if len(n.list) == maxNames {
		return errors.New("the sandbox has resolved all the names that it may")
	}
	file, err := os.OpenFile(n.file, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	written, err := file.WriteAt([]byte(name+"\n"), n.size) // over any line that a full disk cut short
	err = errors.Join(err, file.Close())
	if err == nil {
		n.list = append(n.list, name)
		n.size += int64(written)
		n.numbers[name] = len(n.list)
	}
	return err
}

// destination returns what a program meant by an address.
func (n *names) destination(to netip.AddrPort) Destination {
	if address := to.Addr(); standIns.Contains(address) {
		n.mu.Lock()
		defer n.mu.Unlock()
		if number := int(binary.BigEndian.Uint16(address.AsSlice()[2:])); number >= 1 && number <= len(n.list) {
			return Destination{Name: n.list[number-1], Port: to.Port()}
		}
	}
	return Destination{Address: to.Addr(), Port: to.Port()}
}
