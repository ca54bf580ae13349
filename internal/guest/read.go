package guest

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// openToSend opens a file, and describes it to the server ahead of its content.
func openToSend(conn *guestapi.Conn, name string) (*os.File, fs.FileInfo, error) {
	file, info, err := openToRead(name)
	if err != nil {
		return nil, nil, err
	}
	if err := conn.Send(guestapi.Reply{File: describe(name, info)}); err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func readFile(conn *guestapi.Conn, name string, r *guestapi.Read) (guestapi.Reply, error) {
	file, info, err := openToSend(conn, name)
	if err != nil {
		return guestapi.Reply{}, err
	}
	defer file.Close()
	size := max(0, info.Size()-r.Offset)
	if r.Limit > 0 {
		size = min(size, r.Limit)
	}
	body := conn.BodyWriter()
	buffer := make([]byte, min(size+1, guestapi.CopyBytes))
	_, err = io.CopyBuffer(body, io.NewSectionReader(file, r.Offset, size), buffer)
	return guestapi.Reply{}, errors.Join(err, body.Close())
}
