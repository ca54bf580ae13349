package guest

import (
	"bytes"
	"errors"
	"io"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/text"
)

func (s *secrets) readFile(conn *guestapi.Conn, name string, r *guestapi.Read) (guestapi.Reply, error) {
	set := s.set.Load()
	if set != nil && r.Masked {
		return readWholeMasked(conn, name, set)
	}
	if set == nil || r.MaskedLimit == 0 {
		return readFile(conn, name, r)
	}
	file, info, err := openToRead(name)
	if err != nil {
		return guestapi.Reply{}, err
	}
	defer file.Close()
	// A secret may begin before the part or end after it.
	offset := min(r.Offset, info.Size())
	reach := int64(set.Reach())
	from := max(0, offset-reach)
	window, err := io.ReadAll(io.NewSectionReader(file, from, min(info.Size(), offset+r.Limit+reach)-from))
	if err != nil {
		return guestapi.Reply{}, err
	}
	part, next, masked := maskPart(set, window, min(int(offset-from), len(window)), r.MaskedLimit)
	reply := guestapi.Reply{File: describe(name, info), Part: &guestapi.Part{Next: from + int64(next), Masked: masked}}
	if err := conn.Send(reply); err != nil {
		return guestapi.Reply{}, err
	}
	body := conn.BodyWriter()
	_, err = body.Write(part)
	return guestapi.Reply{}, errors.Join(err, body.Close())
}

func readWholeMasked(conn *guestapi.Conn, name string, set *mask.Set) (guestapi.Reply, error) {
	file, info, err := openToSend(conn, name)
	if err != nil {
		return guestapi.Reply{}, err
	}
	defer file.Close()
	body := conn.BodyWriter()
	content := io.LimitReader(file, info.Size())
	buffer := make([]byte, guestapi.CopyBytes)
	// A mark has another length than its secret, which would ruin an archive or a database.
	if n, _ := file.ReadAt(buffer[:8<<10], 0); bytes.IndexByte(buffer[:n], 0) >= 0 {
		set = nil
	}
	var stream mask.Stream
	for err == nil {
		var n int
		if n, err = content.Read(buffer); err == nil {
			_, err = body.Write(stream.Write(set, buffer[:n]))
		}
	}
	if errors.Is(err, io.EOF) {
		_, err = body.Write(stream.Flush(set))
	}
	return guestapi.Reply{}, errors.Join(err, body.Close())
}

// maskPart masks up to limit bytes of window from start on, and returns where it
// stopped. It cuts no character and no mark, and always makes progress.
func maskPart(set *mask.Set, window []byte, start, limit int) (part []byte, next int, masked bool) {
	next = start
	for _, span := range append(set.Find(window), mask.Span{From: len(window), To: len(window) + 1}) {
		if span.To <= next {
			continue
		}
		plain := window[next:max(next, span.From)]
		room := max(0, limit-max(len(part), next-start))
		if len(plain) > room {
			n := text.Whole(plain[:room])
			if len(part) == 0 {
				n = text.Cut(plain, room)
			}
			return append(part, plain[:n]...), next + n, masked
		}
		part = append(part, plain...)
		next += len(plain)
		mark := mask.Mark(span.Name)
		if span.Name == "" || len(part) > 0 && len(mark) > room-len(plain) {
			break
		}
		part = append(part, mark...)
		next = span.To
		masked = true
	}
	return part, next, masked
}
