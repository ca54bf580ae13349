package sandbox

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// The files that this package keeps in a sandbox's folder.
const (
	stateFile = "state.json"
	logFile   = "guest.log"
)

// A savedState is all that a later server must know of a sandbox without asking its guest, which may be slow
// or speak another protocol. It is written before each start. Later versions may only add to it.
type savedState struct {
	// Protocol is the version that the guest speaks.
	Protocol int `json:"protocol"`
	// Image names the folder of the host image, and Layers the unpacked image and the snapshot, that it runs on.
	Image  string   `json:"image"`
	Layers []string `json:"layers,omitempty"`
	// Programs is the folder with its guest, within the state folder, if its memory can be saved.
	Programs string `json:"programs,omitempty"`
	// IDs names the range of host ids that its files have.
	IDs string `json:"ids"`
	// Work is where /work leads, if it is a link.
	Work    string          `json:"work,omitempty"`
	Runtime json.RawMessage `json:"runtime"`
}

func (s savedState) write(folder string, replaces bool) error {
	content, err := json.Marshal(s)
	if err != nil {
		return err
	}
	file := filepath.Join(folder, stateFile)
	if !replaces {
		return os.WriteFile(file, content, 0o600)
	}
	if err := os.WriteFile(file+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}

// readState returns the zero state for a file that is not whole, since nothing was started then.
func readState(folder string) (s savedState, err error) {
	content, err := os.ReadFile(filepath.Join(folder, stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return readFormat1State(folder)
	}
	_ = json.Unmarshal(content, &s)
	return s, err
}

var format1StateFiles = []string{"image", "ids", "cgroup.json", "needs"}

// readFormat1State reads the four files in which format 1 kept the state.
func readFormat1State(folder string) (savedState, error) {
	s := savedState{Protocol: 1}
	s.Image, _ = os.Readlink(filepath.Join(folder, "image"))
	s.IDs, _ = os.Readlink(filepath.Join(folder, "ids"))
	s.Runtime, _ = os.ReadFile(filepath.Join(folder, "cgroup.json"))
	layers, err := os.ReadFile(filepath.Join(folder, "needs"))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	s.Layers = strings.Fields(string(layers))
	return s, err
}

// InUse is what the sandboxes of a state folder run on, by name.
type InUse struct{ HostImages, Layers map[string]bool }

// InUse returns the folders that must not be deleted.
func (m *Manager) InUse() (InUse, error) {
	used := InUse{HostImages: map[string]bool{}, Layers: map[string]bool{}}
	entries, err := os.ReadDir(m.folder)
	for _, entry := range entries {
		saved, readErr := readState(filepath.Join(m.folder, entry.Name()))
		err = errors.Join(err, readErr)
		used.HostImages[saved.Image] = true
		for _, layer := range saved.Layers {
			used.Layers[layer] = true
		}
	}
	return used, err
}
