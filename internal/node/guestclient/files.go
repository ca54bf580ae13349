package guestclient

import (
	"bytes"
	"context"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/text"
)

func pathOf(r api.AtPath) guestapi.Path {
	return guestapi.Path{Name: r.Path, User: r.User, Sudo: r.Sudo}
}

// maxMarkBytes is how far a first mark can take a part past its limit.
const maxMarkBytes = 256

// ReadFile returns a part of a file, with the sandbox's secrets masked.
func (c *Client) ReadFile(ctx context.Context, r api.ReadFileRequest) (api.FileContent, error) {
	var content bytes.Buffer
	limit := int64(r.MaxBytes + utf8.UTFMax)
	read := &guestapi.Read{Path: pathOf(r.AtPath), Offset: r.Offset, Limit: limit, MaskedLimit: r.MaxBytes}
	reply, err := c.download(ctx, guestapi.Request{Read: read}, &content, limit+maxMarkBytes)
	if err != nil {
		return api.FileContent{}, err
	}
	data := content.Bytes()
	info := reply.File
	if reply.Part != nil {
		r.MaxBytes = len(data)
	}
	result := api.FileContent{Path: info.Path, Size: info.Size, Encoding: r.Encoding}
	characters := data[:text.Cut(data, r.MaxBytes)]
	if r.Encoding == api.UTF8 || r.Encoding == "" && text.Valid(characters) {
		result.Encoding = api.UTF8
		data = characters
	} else {
		result.Encoding = api.Base64
		data = data[:min(len(data), r.MaxBytes)]
	}
	result.Content, result.Lossy = text.Encode(data, result.Encoding)
	result.NextOffset = min(r.Offset, info.Size) + int64(len(data))
	if reply.Part != nil {
		result.NextOffset = reply.Part.Next
		result.Masked = reply.Part.Masked
	}
	result.More = result.NextOffset < info.Size
	return result, nil
}

// Download writes a whole file to w.
func (c *Client) Download(ctx context.Context, r api.DownloadFileRequest, w io.Writer) error {
	request := guestapi.Request{Read: &guestapi.Read{Path: pathOf(r.AtPath), Masked: r.Mask}}
	_, err := c.download(ctx, request, w, maxTransferBytes)
	return err
}

// WriteFile replaces a file with the content in the request.
func (c *Client) WriteFile(ctx context.Context, r api.WriteFileRequest) (api.FileInfo, error) {
	content, err := text.Decode("content", r.Content, r.Encoding)
	if err != nil {
		return api.FileInfo{}, err
	}
	write := &guestapi.Write{MayHoldMarks: bytes.Contains(content, []byte(mask.MarkPrefix))}
	return c.writeFile(ctx, r.UploadFileRequest, bytes.NewReader(content), write)
}

// UploadRules say what an upload refuses.
type UploadRules struct {
	// OnlyNew refuses to replace a file. It needs a guest of version 5.
	OnlyNew bool
	// RefuseMarks is for a caller whose downloads are masked, and who would destroy a secret by writing its mark back.
	RefuseMarks bool
}

// Upload replaces a file with what content yields.
func (c *Client) Upload(ctx context.Context, r api.UploadFileRequest, content io.Reader) (api.FileInfo, error) {
	return c.UploadWith(ctx, r, content, UploadRules{})
}

// UploadWith is [Client.Upload] with rules.
func (c *Client) UploadWith(
	ctx context.Context, r api.UploadFileRequest, content io.Reader, rules UploadRules,
) (api.FileInfo, error) {
	write := &guestapi.Write{OnlyNew: rules.OnlyNew, MayHoldMarks: rules.RefuseMarks, Streamed: true}
	return c.writeFile(ctx, r, content, write)
}

// ParseMode reads permissions in octal. For no text it returns nil.
func ParseMode(octal string) (*uint32, error) {
	if octal == "" {
		return nil, nil //nolint:nilnil // the file keeps its own
	}
	mode, err := strconv.ParseUint(strings.TrimPrefix(octal, "0o"), 8, 12)
	if err != nil {
		return nil, api.Errorf(api.InvalidArgument, `mode must be octal permissions, such as "0644" or "0755"`)
	}
	return new(uint32(mode)), nil
}

func (c *Client) writeFile(
	ctx context.Context, r api.UploadFileRequest, content io.Reader, write *guestapi.Write,
) (api.FileInfo, error) {
	write.Path = pathOf(r.AtPath)
	write.Attributes = r.Attributes
	var err error
	if write.Mode, err = ParseMode(r.Mode); err != nil {
		return api.FileInfo{}, err
	}
	reply, err := c.upload(ctx, guestapi.Request{Write: write}, content)
	return reply.File, err
}

// EditFile makes one or more edits to a file, all or none.
func (c *Client) EditFile(ctx context.Context, at api.AtPath, edits []api.Edit) (api.Edited, error) {
	if len(edits) > 1 && c.version < 4 {
		return api.Edited{}, api.Errorf(api.Unsupported, "this sandbox was started by an older version of Sublet, "+
			"which makes one edit at a time; send each in a call of its own, or create a new sandbox")
	}
	replacements := make([]guestapi.Replacement, len(edits))
	for i, e := range edits {
		replacements[i] = guestapi.Replacement{Old: e.Old, New: e.New, All: e.ReplaceAll}
	}
	edit := &guestapi.Edit{Path: pathOf(at), Replacement: replacements[0], Further: replacements[1:]}
	reply, err := c.call(ctx, guestapi.Request{Edit: edit})
	return api.Edited{Path: reply.File.Path, Size: reply.File.Size, Replaced: reply.Count}, err
}

// Pack writes a file, a link, or what is in a folder, to w as a tar archive.
func (c *Client) Pack(ctx context.Context, r api.DownloadArchiveRequest, w io.Writer) error {
	request := guestapi.Request{Pack: new(pathOf(r.AtPath))}
	// A slash at the end names the folder that a link leads to, as it does for any program.
	if r.NoFollow && !strings.HasSuffix(r.Path, "/") && r.Path != "~" {
		info, err := c.Stat(ctx, r.AtPath)
		if err != nil {
			return err
		}
		if info.Type == api.TypeSymlink {
			request = guestapi.Request{PackLink: request.Pack}
		}
	}
	_, err := c.download(ctx, request, w, maxTransferBytes)
	return err
}

// Unpack adds the entries of a tar archive to a folder.
func (c *Client) Unpack(ctx context.Context, r api.AtPath, archive io.Reader) (api.Unpacked, error) {
	reply, err := c.upload(ctx, guestapi.Request{Unpack: new(pathOf(r))}, archive)
	return api.Unpacked{Path: reply.File.Path, Entries: reply.Count, Bytes: reply.File.Size}, err
}
