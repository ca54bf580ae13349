package e2e

import (
	"bytes"
	"encoding/base64"
	byteorder "encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/image/bmp"

	"github.com/sublet-sh/sublet/api"
)

// noise returns an opaque picture that cannot be compressed.
func noise(width, height int) image.Image {
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	for i := range picture.Pix {
		picture.Pix[i] = byte(rand.Uint32())
		if i%4 == 3 {
			picture.Pix[i] = 0xff
		}
	}
	return picture
}

func encodedBy(t *testing.T, encode func(io.Writer, image.Image) error, picture image.Image) []byte {
	var encoded bytes.Buffer
	check(t, encode(&encoded, picture))
	return encoded.Bytes()
}

// A shownFile is what rent_read_file answers.
type shownFile struct {
	Content []struct {
		Type, Text, MIMEType string
		Data                 []byte
	}
	StructuredContent api.FileContent
	body              string
}

func (b box) show(t *testing.T, content []byte, more string) shownFile {
	t.Helper()
	equal(t, "the upload", b.http(t, "PUT", b.rawPath("file"), string(content)).StatusCode, 200)
	body := b.http(t, "POST", "/mcp", toolCall("rent_read_file", b.arguments(`"path":"file"`+more))).body
	shown := decode[struct{ Result shownFile }](t, body).Result
	shown.body = body
	return shown
}

func (f shownFile) picture(t *testing.T) (_ image.Image, format string) {
	t.Helper()
	if len(f.Content) != 2 || f.Content[1].Type != "image" {
		t.Fatalf("there is no picture in %.500s", f.body)
	}
	picture, format, err := image.Decode(bytes.NewReader(f.Content[1].Data))
	check(t, err)
	equal(t, "its type", f.Content[1].MIMEType, "image/"+format)
	equal(t, "it is within 1 MiB", len(f.Content[1].Data) <= 1<<20, true)
	equal(t, "it is sent once", len(f.body) < len(f.Content[1].Data)*4/3+1000, true)
	return picture, format
}

func TestAPictureIsReadAsAnImageBlock(t *testing.T) {
	t.Parallel()
	b := sharedServer(t, ownMode()).rent(t, api.CreateSandboxRequest{})
	small := encodedBy(t, png.Encode, noise(100, 100))
	shown := b.show(t, small, "")
	shown.picture(t)
	equal(t, "it is the file", bytes.Equal(shown.Content[1].Data, small), true)
	equal(t, "the encoding", shown.StructuredContent.Encoding, api.Picture)
	for _, asked := range []string{`,"encoding":"base64"`, `,"offset":1`} {
		shown = b.show(t, small, asked)
		equal(t, "with "+asked, []any{len(shown.Content), shown.StructuredContent.Encoding}, []any{1, api.Base64})
	}
	equal(t, "over REST", must(b.read(t, "file"))(t).Content, base64.StdEncoding.EncodeToString(small))

	asJPEG := func(w io.Writer, p image.Image) error { return jpeg.Encode(w, p, nil) }
	asGIF := func(w io.Writer, p image.Image) error { return gif.Encode(w, p, nil) }
	const onePixelWebP = "UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA=="
	for _, c := range []struct {
		file   []byte
		format string
		size   image.Point
	}{
		{encodedBy(t, asJPEG, noise(40, 30)), "jpeg", image.Pt(40, 30)},
		{encodedBy(t, asGIF, noise(40, 30)), "png", image.Pt(40, 30)},
		{encodedBy(t, bmp.Encode, noise(40, 30)), "png", image.Pt(40, 30)},
		{encodedBy(t, png.Encode, noise(9000, 1)), "png", image.Pt(2000, 1)},
		{encodedBy(t, png.Encode, noise(800, 800)), "jpeg", image.Pt(800, 800)},
	} {
		picture, format := b.show(t, c.file, "").picture(t)
		equal(t, "what is shown", []any{format, picture.Bounds().Size()}, []any{c.format, c.size})
	}
	equal(t, "a WebP",
		b.show(t, must(base64.StdEncoding.DecodeString(onePixelWebP))(t), "").Content[1].MIMEType, "image/webp")
}

func TestALargePictureIsScaledDown(t *testing.T) {
	t.Parallel()
	b := sharedServer(t, ownMode()).rent(t, api.CreateSandboxRequest{})
	red, white := color.RGBA{R: 0xff, A: 0xff}, color.RGBA{0xff, 0xff, 0xff, 0xff}
	halves := image.NewRGBA(image.Rect(0, 0, 3000, 4000))
	draw.Draw(halves, image.Rect(0, 2000, 3000, 4000), image.NewUniform(red), image.Point{}, draw.Src)
	shown := b.show(t, encodedBy(t, png.Encode, halves), "")
	picture, _ := shown.picture(t)
	contains(t, shown.Content[0].Text, "scaled down from 3000x4000 to 1500x2000")
	for y, want := range map[int]color.RGBA{0: white, 990: white, 1010: red, 1999: red} {
		equal(t, "a pixel", color.RGBAModel.Convert(picture.At(700, y)), color.Color(want))
	}
	// More than one read returns.
	b.show(t, encodedBy(t, bmp.Encode, noise(2500, 2500)), "").picture(t)
}

func pngChunk(kind string, data []byte) []byte {
	body := append([]byte(kind), data...)
	length := byteorder.BigEndian.AppendUint32(nil, uint32(len(data)))
	return byteorder.BigEndian.AppendUint32(append(length, body...), crc32.ChecksumIEEE(body))
}

func TestAPhotoIsTurnedUpright(t *testing.T) {
	t.Parallel()
	b := sharedServer(t, ownMode()).rent(t, api.CreateSandboxRequest{})
	// shown returns the size of a black photo, and the corner that its white top left quarter has gone to.
	shown := func(width int, tiff string) (size, corner image.Point) {
		stored := image.NewGray(image.Rect(0, 0, width, width/2))
		draw.Draw(stored, image.Rect(0, 0, width/2, width/4), image.White, image.Point{}, draw.Src)
		plain := encodedBy(t, func(w io.Writer, p image.Image) error { return jpeg.Encode(w, p, nil) }, stored)
		segment := append([]byte{0xff, 0xe1, 0, byte(8 + len(tiff))}, "Exif\x00\x00"+tiff...)
		picture, _ := b.show(t, slices.Concat(plain[:2], segment, plain[2:]), "").picture(t)
		size = picture.Bounds().Size()
		for _, corner = range []image.Point{{0, 0}, {1, 0}, {0, 1}, {1, 1}} {
			if red, _, _, _ := picture.At(corner.X*(size.X-1), corner.Y*(size.Y-1)).RGBA(); red > 0x8000 {
				return size, corner
			}
		}
		return size, image.Pt(-1, -1)
	}
	expect := func(width int, tiff string, size, corner image.Point) {
		t.Helper()
		gotSize, gotCorner := shown(width, tiff)
		equal(t, fmt.Sprintf("with %q", tiff), []image.Point{gotSize, gotCorner}, []image.Point{size, corner})
	}
	const bigEndian = "MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00%c\x00\x00"
	for i, corner := range []image.Point{{0, 0}, {1, 0}, {1, 1}, {0, 1}, {0, 0}, {1, 0}, {1, 1}, {0, 1}} {
		expect(64, fmt.Sprintf(bigEndian, i+1), []image.Point{{64, 32}, {32, 64}}[i/4], corner)
	}
	const littleEndian = "II*\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00\x06\x00\x00\x00"
	expect(2400, littleEndian, image.Pt(1000, 2000), image.Pt(1, 0))
	for _, damaged := range []string{"", "II*\x00\xff\xff\xff\xff", littleEndian[:15], fmt.Sprintf(bigEndian, 9)} {
		expect(64, damaged, image.Pt(64, 32), image.Point{})
	}
}

func TestWhatOnlyStartsLikeAPictureIsNotShownAsOne(t *testing.T) {
	s, value := oneProject(t, allGrants...), newValue()
	b := s.rent(t, api.CreateSandboxRequest{Env: s.secret(t, "a/b", value)})
	whole := encodedBy(t, png.Encode, noise(100, 100))
	const afterHeader, lastChunk = 33, 12
	withText := func(at int) []byte {
		return slices.Concat(whole[:at], pngChunk("tEXt", []byte("key\x00"+value)), whole[at:])
	}
	huge := pngChunk("IHDR", []byte{0, 0, 0xff, 0xff, 0, 0, 0xff, 0xff, 8, 2, 0, 0, 0})
	// The frames of a JPEG of 6000x6000, which takes three times the memory if it is progressive.
	frame := func(kind byte) []byte {
		return []byte{0xff, 0xd8, 0xff, kind, 0, 11, 8, 0x17, 0x70, 0x17, 0x70, 1, 1, 0x11, 0, 0xff, 0xda, 0, 2}
	}
	for _, c := range []struct {
		file []byte
		why  string
	}{
		{whole[:len(whole)/2], "not a whole PNG"},
		{slices.Concat(whole[:8], huge, whole[afterHeader:]), "65535x65535 pixels are too many"},
		{frame(0xc0), "not a whole"},
		{frame(0xc2), "6000x6000 pixels are too many"},
		{slices.Concat(frame(0xc0), bytes.Repeat([]byte{0xff, 0xda}, 100)), "over 100 scans"},
		{slices.Concat(whole[:8], []byte(value)), "holds a secret"},
		{withText(afterHeader), "holds a secret"},
		{withText(len(whole) - lastChunk), "holds a secret"},
		{slices.Concat(whole, []byte(value)), "holds a secret"},
	} {
		shown := b.show(t, c.file, "")
		equal(t, "the blocks", len(shown.Content), 1)
		contains(t, shown.StructuredContent.Note, c.why)
		lacks(t, string(must(base64.StdEncoding.DecodeString(shown.StructuredContent.Content))(t)), value)
	}
	b.show(t, whole, "").picture(t)
	b.sh(t, "truncate -s 65M file")
	contains(t, b.tool(t, "rent_read_file", b.arguments(`"path":"file"`)).Content[0].Text, "larger than 64 MiB")
}
