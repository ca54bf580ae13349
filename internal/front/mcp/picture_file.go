package mcp

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/semaphore"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

const maxPictureFileBytes = 64 << 20

// pictureReads has a *semaphore.Weighted for each project, which bounds the files that it holds in memory.
// It is not shared, so that a sandbox that stalls holds up no other project.
var pictureReads sync.Map

// A pictureFile is a file that starts like a picture.
type pictureFile struct {
	// start is what the call has read.
	start   api.FileContent
	project string
	// readFrom makes the call again for a later part, so that it is permitted, masked and audited like any read.
	readFrom func(ctx context.Context, offset int64) (api.FileContent, *api.Error)
}

// asPicture returns a pictureFile in place of the start of one, unless the caller has asked for bytes.
func asPicture(result any, o *op.Operation, call op.Call, arguments map[string]json.RawMessage) any {
	start, isFile := result.(api.FileContent)
	if !isFile || start.Encoding != api.Base64 || o.IsGiven(arguments, "encoding") {
		return result
	}
	const sniffedCharacters = 32
	head, _ := base64.StdEncoding.DecodeString(start.Content[:min(len(start.Content), sniffedCharacters)])
	if number(arguments["offset"]) != 0 || !strings.HasPrefix(http.DetectContentType(head), "image/") {
		return result
	}
	readFrom := func(ctx context.Context, offset int64) (api.FileContent, *api.Error) {
		next, again := maps.Clone(arguments), call
		next["encoding"] = op.Quote(api.Base64)
		next["offset"] = strconv.AppendInt(nil, offset, 10)
		next["max_bytes"] = strconv.AppendInt(nil, api.LargestMaxBytes, 10)
		result, refused := o.Run(ctx, &again, next)
		part, _ := result.(api.FileContent)
		return part, refused
	}
	return pictureFile{start: start, project: call.Project, readFrom: readFrom}
}

// presentPicture shows a file as a picture, or else as the bytes that were read, with the reason.
func presentPicture(ctx context.Context, f pictureFile) *sdk.CallToolResult {
	block, note, err := f.imageBlock(ctx)
	if err != nil {
		f.start.Note = fmt.Sprintf("The file is not shown as a picture: %v.", err)
		return presentFile(f.start)
	}
	shown := presentFile(api.FileContent{
		Path: f.start.Path, Size: f.start.Size, Encoding: api.Picture, NextOffset: f.start.Size,
		Note: strings.TrimSpace(note + " For the file's bytes, pass encoding base64."),
	})
	shown.Content = append(shown.Content, block)
	return shown
}

func (f pictureFile) imageBlock(ctx context.Context) (*sdk.ImageContent, string, error) {
	size := f.start.Size
	if size > maxPictureFileBytes {
		return nil, "", fmt.Errorf("it is larger than %d MiB; scale it down first", maxPictureFileBytes>>20)
	}
	found, _ := pictureReads.LoadOrStore(f.project, semaphore.NewWeighted(maxPictureFileBytes))
	reads, _ := found.(*semaphore.Weighted)
	if err := reads.Acquire(ctx, size); err != nil {
		return nil, "", err
	}
	defer reads.Release(size)
	data, err := f.read(ctx)
	if err != nil {
		return nil, "", err
	}
	return imageBlock(ctx, data)
}

var (
	errPictureMasked  = errors.New("it holds a secret, which is masked")
	errPictureChanged = errors.New("it changed while it was read; try again")
)

func (f pictureFile) read(ctx context.Context) (data []byte, err error) {
	for part := f.start; ; {
		if part.Masked {
			return nil, errPictureMasked
		}
		before := len(data)
		data, err = base64.StdEncoding.AppendDecode(data, []byte(part.Content))
		if err != nil || len(data) == before || part.Size != f.start.Size || int64(len(data)) > part.Size {
			return nil, errPictureChanged
		}
		if !part.More {
			return data, nil
		}
		var refused *api.Error
		if part, refused = f.readFrom(ctx, part.NextOffset); refused != nil {
			return nil, refused
		}
	}
}
