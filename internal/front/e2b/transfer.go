package e2b

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

// maxFiles bounds the files of one upload.
const maxFiles = 10_000

// An attachment is a reply that no browser shows as a page of the server's origin.
type attachment struct {
	http.ResponseWriter
	name    string
	started bool
}

func (a *attachment) Write(p []byte) (int, error) {
	if !a.started {
		a.started = true
		a.Header().Set("Content-Type", cmp.Or(mime.TypeByExtension(path.Ext(a.name)), "application/octet-stream"))
		a.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(a.name)}))
		a.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
		a.Header().Set("X-Content-Type-Options", "nosniff")
		a.Header().Set("Cache-Control", "no-store")
	}
	return a.ResponseWriter.Write(p)
}

func download(w http.ResponseWriter, r *http.Request) {
	v, body := visitOf(r.Context()), &attachment{ResponseWriter: w, name: r.URL.Query().Get("path")}
	_, err := op.Invoke[struct{}](r.Context(), v.streaming(stream{Writer: body}), "download_file", api.DownloadFileRequest{AtPath: v.at(body.name), Mask: true})
	if err != nil && body.started {
		panic(http.ErrAbortHandler) // so that no client takes half a file for a whole one
	} else if err != nil {
		writeFailure(w, v.failureInside(r.Context(), err))
	}
}

type written struct {
	Name     string            `json:"name"`
	Path     string            `json:"path"`
	Type     string            `json:"type"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

func upload(w http.ResponseWriter, r *http.Request) {
	u := uploading{visit: visitOf(r.Context()), path: r.URL.Query().Get("path"), attributes: map[string]string{}, done: []written{}}
	for name := range r.Header {
		if key, found := strings.CutPrefix(strings.ToLower(name), "x-metadata-"); found {
			u.attributes[metadataPrefix+key] = r.Header.Get(name)
		}
	}
	body, err := decompress(front.PatientBody(w, r), r.Header.Get("Content-Encoding"))
	mediaType, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case err != nil:
	case mediaType == "multipart/form-data":
		err = u.writeParts(r.Context(), multipart.NewReader(body, parameters["boundary"]))
	default:
		err = u.write(r.Context(), u.path, body)
	}
	if err != nil {
		writeFailure(w, u.failureInside(r.Context(), err))
		return
	}
	front.WriteJSON(w, http.StatusOK, u.done)
}

func decompress(body io.Reader, encoding string) (io.Reader, error) {
	if encoding == "" || encoding == "identity" {
		return body, nil
	}
	plain, err := gzip.NewReader(body)
	if encoding != "gzip" || err != nil {
		return nil, api.Errorf(api.InvalidArgument, "the body must be plain, or gzip as its Content-Encoding says")
	}
	return plain, nil
}

type uploading struct {
	*visit
	// path, if set, is that of every file.
	path       string
	attributes map[string]string
	done       []written
}

func (u *uploading) writeParts(ctx context.Context, parts *multipart.Reader) error {
	for range maxFiles + 1 {
		part, err := parts.NextPart()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return api.Errorf(api.InvalidArgument, "the multipart body is malformed, or broke off")
		}
		// FileName would drop the folders.
		_, parameters, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if part.FormName() == "file" {
			if err := u.write(ctx, cmp.Or(u.path, unescapeName.Replace(parameters["filename"])), part); err != nil {
				return err
			}
		}
	}
	return api.Errorf(api.TooLarge, "an upload holds at most %d files; those before were written", maxFiles)
}

// unescapeName undoes what a form does to a file's name.
var unescapeName = strings.NewReplacer("%22", `"`, "%0D", "\r", "%0A", "\n")

func (u *uploading) write(ctx context.Context, name string, content io.Reader) error {
	if name == "" {
		return api.Errorf(api.InvalidArgument, "the upload names no path")
	}
	f, err := op.Invoke[api.FileInfo](ctx, u.streaming(stream{Reader: content}), "upload_file", api.UploadFileRequest{AtPath: u.at(name), Attributes: u.attributes})
	if err == nil {
		u.done = append(u.done, written{f.Name, f.Path, f.Type, metadataOf(f)})
	}
	return err
}
