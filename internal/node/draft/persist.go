package draft

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

func writeGob[T saved | journal](name string, value T) error {
	var content bytes.Buffer
	if err := gob.NewEncoder(&content).Encode(value); err != nil {
		return err
	}
	return writeAtomically(name, content.Bytes(), true)
}

func readGob[T saved | journal](name string, value *T) error {
	content, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	if err := gob.NewDecoder(bytes.NewReader(content)).Decode(value); err != nil {
		return fmt.Errorf("%s is damaged: %w", name, err)
	}
	return nil
}

// writeAtomically writes a file of the state folder so that a reader sees all of it or the old one.
func writeAtomically(name string, content []byte, durable bool) error {
	temporary, err := os.CreateTemp(filepath.Dir(name), "tmp_")
	if err != nil {
		return err
	}
	_, err = temporary.Write(content)
	if err == nil && durable {
		err = temporary.Sync()
	}
	if err = errors.Join(err, temporary.Close()); err == nil {
		err = os.Rename(temporary.Name(), name)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temporary.Name()))
	}
	if !durable {
		return nil
	}
	return syncFolder(filepath.Dir(name))
}

func syncFolder(name string) error {
	opened, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(opened.Sync(), opened.Close())
}
