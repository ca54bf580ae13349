package process

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
)

// files returns the paths of a command's log and results, in the order in which a guest gets them.
func (l Logs) files(id string) []string {
	log := filepath.Join(l.Folder, id)
	return []string{log, log + ResultsSuffix}
}

// Bytes returns the size of a command's files.
func (l Logs) Bytes(id string) (bytes int64) {
	for _, name := range l.files(id) {
		if info, err := os.Stat(name); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}

// Copy gives a command of another folder a copy of the files of one that nothing writes to. It syncs nothing.
func (l Logs) Copy(id string, to Logs, newID string) error {
	targets := to.files(newID)
	for i, source := range l.files(id) {
		if err := copyFile(source, targets[i]); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// open returns as many of a command's files as it has. The caller closes them, even after an error.
func (l Logs) open(id string) (files []*os.File, err error) {
	for _, name := range l.files(id) {
		file, err := os.OpenFile(name, os.O_WRONLY, 0)
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return files, err
		}
		files = append(files, file)
	}
	return files, nil
}

// Sync returns when a command's files would survive a power cut.
func (l Logs) Sync(id string) error {
	files, err := l.open(id)
	defer guestapi.CloseAll(files)
	folder, folderErr := os.Open(l.Folder)
	if err = errors.Join(err, folderErr); err != nil {
		return err
	}
	defer folder.Close()
	for _, file := range files {
		err = errors.Join(err, file.Sync())
	}
	return errors.Join(err, folder.Sync())
}

// Rebind has a restored guest go on writing the files of the command id, which it knows by another.
func (l Logs) Rebind(ctx context.Context, guest *guestclient.Client, inImage, id string) error {
	files, err := l.open(id)
	defer guestapi.CloseAll(files)
	if err != nil {
		return err
	}
	return guest.Rebind(ctx, inImage, id, files)
}
