package oci

import (
	"encoding/json"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sublet-sh/sublet/internal/node/image"
)

// notesFile is in the folder of each layer of an image, beside its files.
const notesFile = "image.json"

// Notes are what is known of one layer of an image.
//
// An image is a chain of layers. The topmost has the image's configuration, and only the files that Sublet adds.
// A layer with neither a parent nor a configuration can be an image too, and then has both kinds of files.
type Notes struct {
	// Parent names the layer beneath, if there is one.
	Parent string `json:"parent,omitempty"`
	// OnHost says that the chain lies on the host image. The files are then in a folder for each tree, as a snapshot's.
	OnHost bool  `json:"on_host,omitempty"`
	Bytes  int64 `json:"bytes"`
	// Public says that it was pulled with no login, from a public address.
	Public bool `json:"public,omitempty"`
	// Project owns a layer that it has built. The others are the machine's.
	Project string `json:"project,omitempty"`

	Config *v1.ConfigFile `json:"config,omitempty"`
	image.Defaults
	// Bases names the images that a built one was made from.
	Bases []string `json:"bases,omitempty"`
}

// ReadNotes returns those of the layer in a folder.
func ReadNotes(folder string) (notes Notes, err error) {
	encoded, err := os.ReadFile(filepath.Join(folder, notesFile))
	if err != nil {
		return notes, err
	}
	return notes, json.Unmarshal(encoded, &notes)
}

// Write stores the notes in a layer's folder.
func (n Notes) Write(folder string) error {
	encoded, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, notesFile), encoded, 0o600)
}
